version: 1
name: tiers
description: SuperPods form racks and zones by their labels, and a gang that is too large for one stays in a rack.
controller:
  tierLabels: [rack=example.com/rack, zone=example.com/zone]
superPods:
  - {superPodId: 0, nodes: 2, labels: {example.com/rack: r1, example.com/zone: east}}
  - {superPodId: 1, nodes: 2, labels: {example.com/rack: r1, example.com/zone: east}}
  - {superPodId: 2, nodes: 2, labels: {example.com/rack: r2, example.com/zone: east}}
  - {superPodId: 3, nodes: 2, labels: {example.com/rack: r3, example.com/zone: west}}
timeline:
  - at: 30s
    do: submit-gang
    name: first
    size: 4
    tier: 2
    expect:
      parents: {0: {rack: r1, zone: east}, 3: {rack: r3, zone: west}}
      gangs: {first: [node1, node2, node3, node4]}
  # No other rack has four nodes.
  - {at: 1m, do: submit-gang, name: second, size: 4, tier: 2}
  # A SuperPod that is half relabelled stays where it is.
  - at: 2m
    do: label-tier
    nodes: node7
    key: example.com/rack
    value: r2
    expect:
      conditions: {2: {TiersConsistent: true}, 3: {TiersConsistent: LabelsDisagree}}
      parents: {3: {rack: r3, zone: west}}
  # The rack r2 of the west is not that of the east.
  - {at: 3m, do: label-tier, nodes: node8, key: example.com/rack, value: r2}
  - {at: 4m, expect: {within: 0s, parents: {3: {rack: r2, zone: west}}, gangs: {second: 0}}}
  # The controller dies in the middle of the move that makes room for the gang.
  - {do: kill-controller, afterWrites: 2}
  - do: label-tier
    superPod: 3
    key: example.com/zone
    value: east
    expect:
      parents: {3: {rack: r2, zone: east}}
      gangs: {second: [node5, node6, node7, node8]}
  # Neither a lost label nor an omitted flag takes the tree apart.
  - {at: 6m, do: label-tier, superPod: 0, key: example.com/rack}
  - {do: set-tiers}
  - at: 7m
    expect:
      within: 0s
      conditions: {0: {TiersConsistent: LabelMissing}}
      parents: {0: {rack: r1, zone: east}}
