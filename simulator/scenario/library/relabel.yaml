version: 1
name: relabel
description: A label moves a node within the debounce, and is flagged until the cables follow.
superPods:
  - {superPodId: 0, nodes: 4}
  - {superPodId: 1, nodes: 4}
timeline:
  - at: 3m
    do: label
    node: node4
    value: 1
    expect:
      within: 7s
      hyperNodes: {0: [node1, node2, node3], 1: 5}
      conditions:
        0: {MembershipConsistent: LabelDisagrees}
        1: {MembershipConsistent: LabelDisagrees}
  - at: 5m
    do: move-node
    node: node4
    to: 1
    expect:
      conditions:
        0: {MembershipConsistent: true}
        1: {MembershipConsistent: true, FabricHealthy: true}
  - {at: 8m, do: unlabel, node: node4}
  - at: 9m
    expect: {superPods: {1: 5}} # it now reports the id 1 itself
