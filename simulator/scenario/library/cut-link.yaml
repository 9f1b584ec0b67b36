version: 1
name: cut-link
description: A cut cable and a lost server show as conditions. Membership stays as it is.
superPods:
  - {superPodId: 0, nodes: 8}
  - {superPodId: 1, nodes: 8}
timeline:
  - at: 1m
    do: cut-link
    nodes: [node2, node5]
    for: 3m
    expect: # a sample each 30 s, a second look 15 s later, and the debounce
      within: 55s
      conditions: {0: {FabricHealthy: LinkMissing}, 1: {FabricHealthy: Healthy}}
  - at: 4m
    expect: {conditions: {0: {FabricHealthy: Healthy}}}
  - at: 6m
    do: lose-node
    node: node12
    expect: # its peers notice long before its report is stale
      conditions: {1: {FabricHealthy: LinkMissing, ReportsCurrent: AllCurrent}}
      faults: {1: [{reason: LinkMissing, nodes: [node12]}]}
  - at: 22m
    expect:
      conditions: {1: {ReportsCurrent: ReportStale}}
      hyperNodes: {1: 8}
