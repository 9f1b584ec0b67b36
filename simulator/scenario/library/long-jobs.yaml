version: 1
name: long-jobs
description: Four Jobs fill four SuperPods for a week of random faults, which only the command plan plays.
duration: 168h
superPods:
  - {superPodId: 0, count: 4, nodes: 8, npus: 8}
# The rates and speeds are examples, and not measurements. Put in your own.
faultRates:
  - {part: npu, mtbf: 2y, repair: {from: 2h, to: 24h}}
  - {part: node, mtbf: 1y, repair: {from: 2h, to: 24h}}
  - {part: link, mtbf: 2y, repair: {from: 2h, to: 24h}}
  - {part: urma, mtbf: 2y, repair: {from: 2h, to: 24h}}
# These never finish, and leave no spare node.
jobs:
  - &job {name: a, replicas: 8, minReplicas: 4, policy: halve}
  - {<<: *job, name: b}
  - {<<: *job, name: c}
  - {<<: *job, name: d}
training:
  checkpointInterval: 30m
  restartCost: 5m
  speedAcrossSuperPods: 80%
  speedOnBrokenFabric: 50%
