version: 1
name: late-volcano
description: Volcano is installed late, somebody else owns one of our names, and linkage is turned off.
crds: {hyperNode: missing}
superPods:
  - {superPodId: 0, nodes: 2}
  - {superPodId: 1, nodes: 2}
timeline:
  - at: 0s
    expect: {superPods: {0: 2}, conditions: {0: {HyperNodeReady: CRDMissing}}}
  - {at: 2m, do: install-crd, kind: HyperNode}
  - do: add-hypernode
    name: hn-t1-1
    nodes: [node3]
    expect:
      within: 20s
      hyperNodes: {0: 2, 1: 0}
      conditions: {0: {HyperNodeReady: InSync}, 1: {HyperNodeReady: NameClash}}
  - at: 4m
    do: set-linkage
    enabled: false
    expect: {hyperNodes: {0: 0}, conditions: {0: {HyperNodeReady: absent}}}
