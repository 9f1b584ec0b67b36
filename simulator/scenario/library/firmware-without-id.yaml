version: 1
name: firmware-without-id
description: Two racks both report 0, and become two SuperPods. Labels then name the second.
superPods:
  - {name: rack-a, superPodId: 0, labelled: false, nodes: [a1, a2]}
  - {name: rack-b, superPodId: 0, labelled: false, nodes: [b1, b2]}
timeline:
  - at: 0s
    expect:
      hyperNodes: {0: [a1, a2], ub-b1: [b1, b2]}
  - {at: 2m, do: label, node: b1, value: Rack_B}
  - do: label
    node: b2
    value: Rack_B
    expect:
      hyperNodes: {0: [a1, a2], Rack_B: [b1, b2], ub-b1: 0}
      conditions: {0: {MembershipConsistent: true}, Rack_B: {MembershipConsistent: true}}
