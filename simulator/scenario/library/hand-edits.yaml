version: 1
name: hand-edits
description: Edits and deletions of our objects are undone, even of a whole CRD.
superPods:
  - {superPodId: 0, nodes: 3}
  - {superPodId: 1, nodes: 3, labelled: false}
x-whole: &whole {within: 45s, superPods: {0: 3, 1: 3}, hyperNodes: {0: 3, 1: 3}}
timeline:
  - {at: 1m, do: edit, kind: HyperNode, name: hn-t1-0, change: add-node, node: node4, expect: *whole}
  - {at: 2m, do: edit, kind: SuperPod, name: superpod-1, change: drop-node, expect: *whole}
  - {at: 3m, do: delete, kind: HyperNode, name: hn-t1-1, expect: *whole}
  - {at: 4m, do: stop-agent, node: node5, for: 2m}
  - do: delete
    kind: MatrixMetric
    name: node5
    expect: {superPods: {1: 3}, conditions: {1: {ReportsCurrent: MemberHeld}}}
  - {at: 7m, do: remove-crd, kind: SuperPod, for: 1m}
  - {at: 8m, expect: *whole}
