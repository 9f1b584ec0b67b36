version: 1
name: lost-id
description: A node's id turns to 0. It is held in its SuperPod for 15 minutes, across a restart.
superPods:
  - {superPodId: 7, nodes: 3, labelled: false}
timeline:
  - at: 1m
    do: ubse
    fault: zero-id
    node: node3
    for: 20m
    expect: {conditions: {7: {ReportsCurrent: MemberHeld}}}
  - {at: 8m, do: kill-controller}
  - at: 15m
    expect: {within: 0s, superPods: {7: 3, 0: 0}}
  - at: 16m
    expect: {superPods: {7: [node1, node2], 0: [node3]}}
  - at: 21m
    expect: {superPods: {7: 3, 0: 0}}
