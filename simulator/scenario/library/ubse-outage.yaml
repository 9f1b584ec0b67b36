version: 1
name: ubse-outage
description: UBS Engine goes down, loses its master, stalls and garbles. No SuperPod shrinks.
superPods:
  - {superPodId: 3, nodes: 4, labelled: false}
x-intact: &intact {hyperNodes: {3: 4}, conditions: {3: {ReportsCurrent: ReadFailing}}}
timeline:
  - at: 1m
    do: ubse
    fault: down
    node: node1
    for: 20m
    expect:
      <<: *intact
      metrics: [{node: node1, name: ubs_exporter_up, value: 0}]
  - {at: 20m, expect: *intact} # well past staleAfter
  - {at: 23m, do: ubse, fault: no-master, for: 2m, expect: *intact}
  - at: 27m
    do: ubse
    fault: slow
    call: numa_borrows
    node: node2
    for: 2m
    expect: # one category fails alone
      metrics:
        - {node: node2, name: ubs_mem_numa_borrow_count, value: absent}
        - {node: node2, name: ubs_urma_device_healthy, value: 2}
  - {at: 30m, do: ubse, fault: garbled, node: node3, for: 1m, expect: *intact}
  - {at: 33m, do: ubse, fault: permission-denied, node: node4, for: 1m, expect: *intact}
