version: 1
name: failover
description: The leader is killed in the middle of a move, and its successor loses the Lease.
controller: {replicas: 2}
superPods:
  - {superPodId: 0, nodes: 3}
  - {superPodId: 1, nodes: 3}
timeline:
  - {at: 1m, do: kill-controller, afterWrites: 1, downFor: 30s}
  - do: label
    node: node3
    value: 1
    expect: {within: 6s, hyperNodes: {0: 2, 1: 3}} # it has left, and is in no HyperNode yet
  - at: 1m10s
    expect: {within: 20s, hyperNodes: {0: 2, 1: 4}}
  - {at: 3m, do: lose-lease}
  - {at: 3m8s, do: label, node: node3, value: 0, expect: {within: 20s, hyperNodes: {0: 3, 1: 3}}}
