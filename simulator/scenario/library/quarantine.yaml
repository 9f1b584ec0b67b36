version: 1
name: quarantine
description: A cut link and dead URMA devices each cost one node, and new gangs avoid them until the repair.
superPods:
  - {superPodId: 0, nodes: 4}
  - {superPodId: 1, nodes: 4}
timeline:
  # A degraded link and one faulty device of two leave a full mesh.
  - {at: 30s, do: cut-link, nodes: [node5, node6], cable: 1}
  - {do: fail-urma, node: node7}
  - {do: taint, node: node2, key: example.com/owner, effect: PreferNoSchedule}
  - {at: 3m, expect: {within: 0s, tainted: []}}
  # Either end of the link would do, so the exempt one stays.
  - {do: exempt, node: node1}
  - {do: cut-link, nodes: [node1, node2], for: 10m, expect: {tainted: [node2]}}
  - {at: 5m, do: fail-urma, node: node3, device: bonding_dev_1, for: 8m}
  - {do: fail-urma, node: node3, device: bonding_dev_2, for: 8m, expect: {tainted: [node2, node3]}}
  - {at: 8m, do: submit-gang, name: first, size: 4, expect: {gangs: {first: [node5, node6, node7, node8]}}}
  - {at: 9m, do: submit-gang, name: second, size: 4}
  # Two taints are the limit for eight nodes, so a third has to wait.
  - do: fail-urma
    node: node7
    device: bonding_dev_2
    for: 3m
    expect: {quarantine: {node7: HeldBack}, tainted: [node2, node3]}
  - {at: 14m, expect: {within: 0s, quarantine: {node2: Releasing, node3: Releasing}, gangs: {second: 0}}}
  - {at: 15m, expect: {tainted: [], gangs: {second: [node1, node2, node3, node4]}}}
