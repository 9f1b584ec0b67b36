version: 1
name: api-trouble
description: The API server restarts, throttles, fails, loses replies and lets watches go silent.
superPods:
  - {superPodId: 0, nodes: 4}
  - {superPodId: 1, nodes: 4}
timeline:
  - {at: 1m, do: api, fault: restart, for: 20s}
  - {do: remove-node, node: node8, expect: {hyperNodes: {1: 3}}}
  - {at: 3m, do: api, fault: silent-watch, client: controller, kind: Node}
  - {do: label, node: node1, value: 1, expect: {within: 75s, hyperNodes: {0: 3, 1: 4}}}
  - {at: 5m, do: api, fault: 429, for: 30s}
  - {do: label, node: node1, value: 0, expect: {hyperNodes: {0: 4, 1: 3}}}
  - {at: 7m, do: api, fault: lost-reply, kind: HyperNode, requests: writes, for: 30s}
  - {do: add-node, node: node9, superPod: 1, expect: {hyperNodes: {1: 4}}}
  - {at: 9m, do: api, fault: 500, client: controller, kind: MatrixMetric, for: 2m}
  - do: api
    fault: 410
    expect: # it cannot list the reports, so it says that and changes nothing
      superPods: {0: 4, 1: 4}
      conditions: {0: {ReportsCurrent: ListFailed}}
