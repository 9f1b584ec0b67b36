version: 1
name: fabric-faults
description: One cable, one daemon, one Node and half the mesh are lost in turn. The rack stays whole.
superPods:
  - {name: rack, labelled: false, nodes: 4} # no id, as from today's UBS Engine
x-well: &well {faults: {ub-node1: []}, conditions: {ub-node1: {FabricHealthy: Healthy}}}
timeline:
  - {at: 0s, expect: *well}
  - at: 1m
    do: cut-link
    nodes: [node1, node2]
    cable: 1
    for: 2m
    expect: {faults: {ub-node1: [{reason: LinkDegraded, nodes: [node1, node2]}]}}
  - {at: 3m, expect: *well}
  - at: 5m
    do: ubse
    fault: down
    node: node3
    for: 2m
    expect:
      faults: {ub-node1: [{reason: NodeOffline, nodes: [node3]}]}
      metrics: [{node: node1, name: ubs_link_up, labels: {peer_host: node3}, value: 1}]
  - {at: 7m, expect: *well}
  - at: 9m
    do: delete-node
    node: node4
    for: 2m
    expect: {faults: {ub-node1: [{reason: ServerMissing, nodes: [node4]}]}}
  - {at: 11m, expect: *well}
  - {at: 13m, do: isolate, nodes: [node3, node4], for: 5m}
  - at: 17m
    expect:
      within: 0s
      hyperNodes: {ub-node1: 4}
      conditions: {ub-node1: {FabricHealthy: LinkMissing, MembershipConsistent: true}}
  - {at: 18m, expect: *well}
