version: 1
name: urma-fault
description: A URMA device fails and recovers, on hardware where some nodes have none.
superPods:
  - {superPodId: 0, nodes: 4}
timeline:
  - {at: 0s, do: ubse, fault: no-urma, node: node4}
  - at: 1m
    do: fail-urma
    node: node2
    device: bonding_dev_2
    expect:
      within: 40s
      conditions: {0: {FabricHealthy: UrmaFault}}
      metrics:
        - {node: node2, name: ubs_urma_device_healthy, labels: {device_name: bonding_dev_2}, value: 0}
        - {node: node4, name: ubs_urma_device_healthy, value: absent}
  - at: 3m
    do: repair-urma
    node: node2
    device: bonding_dev_2
    expect: {conditions: {0: {FabricHealthy: Healthy}}}
