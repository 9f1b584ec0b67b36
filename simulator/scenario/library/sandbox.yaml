version: 1
name: sandbox
description: Two SuperPods of eight nodes with NPUs, and short delays. This is what `up` starts.
superPods:
  - {superPodId: 0, nodes: 8, npus: 8}
  - {superPodId: 1, nodes: 8, npus: 8}
# With the defaults, a taint takes over a minute, its release two more, and a Job's return five.
agent: {interval: 3s, topologyInterval: 15s}
controller: {debounce: 1s, quarantineDelay: 5s, releaseDelay: 10s}
elastic: {notReadyDelay: 10s, scaleOutDelay: 10s}
timeline:
  - expect: {superPods: {"0": 8, "1": 8}}
