version: 1
name: week
description: A busy week of 512 NPUs with random faults and Jobs, which only the command plan plays.
duration: 168h
superPods:
  - {superPodId: 0, count: 8, nodes: 8, npus: 8}
# The rates and speeds are examples, and not measurements. Put in your own.
faultRates:
  - {part: npu, mtbf: 2y, repair: {from: 2h, to: 24h}}
  - {part: node, mtbf: 1y, repair: {from: 2h, to: 24h}}
  - {part: link, mtbf: 2y, repair: {from: 2h, to: 24h}}
  - {part: urma, mtbf: 2y, repair: {from: 2h, to: 24h}}
# Together they ask for 82% of the NPUs.
jobStreams:
  - {name: large, replicas: 8, minReplicas: 4, every: 8h, runTime: {from: 12h, to: 36h}}
  - {name: medium, replicas: 4, minReplicas: 2, every: 5h, runTime: {from: 6h, to: 30h}}
  - {name: small, replicas: 2, every: 3h, runTime: {from: 4h, to: 20h}}
  - {name: single, replicas: 1, every: 2h, runTime: {from: 2h, to: 22h}, elastic: false}
training:
  checkpointInterval: 30m
  restartCost: 5m
  speedAcrossSuperPods: 80%
  speedOnBrokenFabric: 50%
