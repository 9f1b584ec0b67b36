version: 1
name: borrowing
description: Borrowed and shared memory in the metrics, with lenders named as Kubernetes names them.
superPods:
  - superPodId: 0
    nodes: [node1, {name: node2, hostName: Rack0-Blade2}, node3]
timeline:
  - {at: 1m, do: load-memory, node: node1, used: 250Gi}
  - {do: borrow, node: node1, from: node2, size: 16Gi, name: spill}
  - do: borrow
    node: node1
    from: node3
    size: 8Gi
    for: 5m
    expect:
      metrics:
        - {node: node1, name: ubs_mem_numa_borrow_bytes, value: 24Gi}
        - {node: node1, name: ubs_mem_numa_borrow_bytes, labels: {export_node: node2}, value: 16Gi}
  - at: 2m
    do: share
    node: node3
    name: kv-cache
    size: 4Gi
    with: [node1, node2]
    expect: # only the provider counts a region
      metrics:
        - {node: node3, name: ubs_mem_shm_provide_bytes, value: 4Gi}
        - {node: node1, name: ubs_mem_shm_provide_count, value: 0}
  - at: 4m
    do: return
    node: node1
    name: spill
    expect:
      metrics: [{node: node1, name: ubs_mem_numa_borrow_count, value: 1}]
