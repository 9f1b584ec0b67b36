version: 1
name: rolling-reboot
description: Every server reboots in turn. Only one that is Ready without its links is tainted, and no taint stays.
superPods:
  - {superPodId: 0, nodes: 4}
  - {superPodId: 1, nodes: 4}
timeline:
  # Each turn takes 6 minutes: 3 without power, 2.5 with the links down, and a pause.
  - {at: 1m, do: rolling-reboot, offFor: 3m, readyAfter: 30s, linksAfter: 2m30s, pause: 30s}
  - {at: 3m30s, expect: {within: 0s, tainted: [], quarantine: {node1: NotReady}}}
  - {at: 6m, expect: {within: 0s, tainted: [node1]}}
  - {at: 12m, expect: {within: 0s, tainted: [node2]}}
  - {at: 48m, expect: {within: 0s, tainted: [node8]}}
  - at: 49m
    expect:
      within: 3m
      tainted: []
      hyperNodes: {0: 4, 1: 4}
      conditions: {0: {FabricHealthy: Healthy}, 1: {FabricHealthy: Healthy}}
