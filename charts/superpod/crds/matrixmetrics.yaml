---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: matrixmetrics.matrix.openfuyao.cn
spec:
  group: matrix.openfuyao.cn
  scope: Cluster
  names:
    kind: MatrixMetric
    listKind: MatrixMetricList
    plural: matrixmetrics
    singular: matrixmetric
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: SuperPodId, type: string, jsonPath: .spec.node_network_topology_info.superPodId}
        - {name: Slot, type: integer, jsonPath: .spec.node_network_topology_info.slotId}
        - {name: Host, type: string, jsonPath: .spec.node_network_topology_info.hostName}
        - {name: Mode, type: string, priority: 1, jsonPath: .spec.mode}
        - {name: Read, type: date, jsonPath: .spec.node_network_topology_info.readAt}
        - {name: Failing, type: string, jsonPath: ".spec.failedReads[0].reason"}
      schema:
        openAPIV3Schema:
          description: What one node's agent has read from UBS Engine. It has the Node's name.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: A failed read leaves its item as it was, with the old time.
              type: object
              properties:
                mode:
                  description: How UBS Engine runs. Absent until that is known.
                  type: string
                  enum: [mesh, clos, ai]
                modeReadAt: {type: string, format: date-time}
                node_network_topology_info:
                  description: The node's place in the UB fabric.
                  type: object
                  required: [readAt, slotId, hostName]
                  properties:
                    readAt:
                      description: Last good read of the id, slot and host name.
                      type: string
                      format: date-time
                    superPodId:
                      description: The id from the firmware. Absent if UBS Engine sends none.
                      type: string
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                    slotId:
                      description: The node's number within its UB domain.
                      type: integer
                      format: int64
                      minimum: 0
                    hostName:
                      description: The kernel's host name, which need not be the Node's name.
                      type: string
                    peers:
                      description: The nodes of the UB domain that UBS Engine can name, this one included.
                      type: array
                      items:
                        type: object
                        required: [slotId, hostName]
                        properties:
                          slotId: {type: integer, format: int64, minimum: 0}
                          hostName: {type: string}
                    peersReadAt: {type: string, format: date-time}
                    links:
                      description: This node's working cables. Absent in a Clos network.
                      type: array
                      items:
                        type: object
                        required: [peerSlotId, socketId, portId, peerSocketId, peerPortId]
                        properties:
                          peerSlotId: {type: integer, format: int64, minimum: 0}
                          socketId: {type: integer, format: int64, minimum: 0}
                          portId: {type: integer, format: int64, minimum: 0}
                          peerSocketId: {type: integer, format: int64, minimum: 0}
                          peerPortId: {type: integer, format: int64, minimum: 0}
                    linksReadAt: {type: string, format: date-time}
                    offlineSlots:
                      description: The slots whose UBS Engine cannot be reached from this node.
                      type: array
                      items: {type: integer, format: int64, minimum: 0}
                    cutOffSlots:
                      description: The slots that have no working cable to any node that is online.
                      type: array
                      items: {type: integer, format: int64, minimum: 0}
                    downLinks:
                      description: The cables that this node has had, and that do not work now.
                      type: array
                      items:
                        type: object
                        required: [peerSlotId, socketId, portId, peerSocketId, peerPortId]
                        properties:
                          peerSlotId: {type: integer, format: int64, minimum: 0}
                          socketId: {type: integer, format: int64, minimum: 0}
                          portId: {type: integer, format: int64, minimum: 0}
                          peerSocketId: {type: integer, format: int64, minimum: 0}
                          peerPortId: {type: integer, format: int64, minimum: 0}
                node_numa_memory_info:
                  description: Local memory. Borrowed memory is not part of it.
                  type: object
                  required: [readAt, numaNodes]
                  properties:
                    readAt: {type: string, format: date-time}
                    numaNodes:
                      type: array
                      items:
                        type: object
                        required: [numaId, socketId, totalBytes]
                        properties:
                          numaId: {type: integer, format: int64, minimum: 0}
                          socketId: {type: integer, format: int64, minimum: 0}
                          totalBytes: {type: integer, format: int64, minimum: 0}
                          freeBytes:
                            description: Absent in a Clos network, where UBS Engine freezes it.
                            type: integer
                            format: int64
                            minimum: 0
                node_urma_device_info:
                  description: This node's URMA devices. None on hardware without URMA.
                  type: object
                  required: [readAt, devices]
                  properties:
                    readAt: {type: string, format: date-time}
                    devices:
                      type: array
                      items:
                        type: object
                        required: [name, healthy]
                        properties:
                          name: {type: string}
                          healthy: {type: boolean}
                failedReads:
                  description: The UBS Engine calls whose last attempt failed.
                  type: array
                  items:
                    type: object
                    required: [call, reason, message]
                    properties:
                      call: {type: string}
                      reason: {type: string}
                      message: {type: string}
