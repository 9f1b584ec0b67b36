---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: superpods.matrix.openfuyao.cn
spec:
  group: matrix.openfuyao.cn
  scope: Cluster
  names:
    kind: SuperPod
    listKind: SuperPodList
    plural: superpods
    singular: superpod
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: SuperPodId, type: string, jsonPath: .spec.superPodId}
        - {name: Tier, type: integer, jsonPath: .spec.tier}
        - {name: NodeCount, type: integer, jsonPath: .status.nodeCount}
        - {name: HyperNode, type: string, priority: 1, jsonPath: .spec.hyperNodeRef}
        - name: Current
          type: string
          priority: 1
          jsonPath: .status.conditions[?(@.type=="ReportsCurrent")].status
        - name: Healthy
          type: string
          priority: 1
          jsonPath: .status.conditions[?(@.type=="FabricHealthy")].status
        - name: Consistent
          type: string
          priority: 1
          jsonPath: .status.conditions[?(@.type=="MembershipConsistent")].status
        - {name: Age, type: date, priority: 1, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: The nodes that share one SuperPod id. The controller undoes edits to it.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [superPodId, tier, groups]
              properties:
                superPodId:
                  description: The id, from a label, the hardware, MindCluster or a host name.
                  type: string
                tier:
                  description: The top tier, which is 1 in a full mesh.
                  type: integer
                hyperNodeRef:
                  description: The Volcano HyperNode, while the controller manages one.
                  type: string
                groups:
                  description: Nodes one hop apart. A full mesh has one group.
                  type: array
                  items:
                    type: object
                    required: [name, tier]
                    properties:
                      name: {type: string}
                      tier: {type: integer}
                      hyperNodeRef: {type: string}
                      nodes:
                        description: The members, sorted by name.
                        type: array
                        items:
                          type: object
                          required: [name]
                          properties:
                            name: {type: string}
                            ip:
                              description: The Node's InternalIP.
                              type: string
                            memory:
                              description: Local NUMA memory, as quantities. Clos shows no use.
                              type: object
                              required: [total]
                              properties:
                                total: {type: string}
                                used: {type: string}
            status:
              type: object
              properties:
                nodeCount:
                  description: The number of members, NotReady and cordoned ones included.
                  type: integer
                members:
                  type: array
                  items:
                    type: object
                    required: [name, source]
                    properties:
                      name: {type: string}
                      source:
                        description: What makes the node a member.
                        type: string
                        enum: [label, report, mindcluster, peers]
                      slotId: {type: integer, format: int64}
                      hostName: {type: string}
                      heldSince:
                        description: >-
                          When its report was deleted, or its id vanished or turned to 0.
                          It leaves once that has lasted the controller's --stale-after.
                        type: string
                        format: date-time
                      reportedId:
                        description: The id that it reports, if it is placed by its peers instead.
                        type: string
                      seenWithPeers:
                        description: >-
                          It has no label, and has been online in this SuperPod's mesh.
                          It therefore stays when the mesh falls apart.
                        type: boolean
                faults:
                  description: Every open fault of the fabric, and the last 20 that have ended.
                  type: array
                  items:
                    type: object
                    required: [reason, nodes, message, since]
                    properties:
                      reason: {type: string}
                      nodes:
                        description: One node, or the two ends of a link.
                        type: array
                        items: {type: string}
                      message: {type: string}
                      since: {type: string, format: date-time}
                      until:
                        description: Absent while the fault is open.
                        type: string
                        format: date-time
                      acrossSplit:
                        description: >-
                          The daemons of the pair have been apart since the fault began.
                          It ends if one of the two turns out to have lost every link.
                        type: boolean
                acceptedCabling:
                  description: >-
                    The pairs whose reduced number of cables was accepted with the annotation
                    matrix.openfuyao.cn/accept-cabling.
                  type: array
                  items:
                    type: object
                    required: [nodes, cables]
                    properties:
                      nodes: {type: array, items: {type: string}}
                      cables: {type: integer}
                quarantine:
                  description: The nodes that a fault takes out, or would, and those lately released.
                  type: array
                  items:
                    type: object
                    required: [node, state, reason, message, since]
                    properties:
                      node: {type: string}
                      state:
                        type: string
                        enum: [Pending, HeldBack, Exempt, NotReady, Tainted, Releasing, Released]
                      reason: {type: string}
                      message: {type: string}
                      since:
                        description: When the node entered this state.
                        type: string
                        format: date-time
                      releaseAt:
                        description: When the taint goes, unless the fault returns.
                        type: string
                        format: date-time
                      lastReleased:
                        description: When an earlier taint went.
                        type: string
                        format: date-time
                      relapses:
                        description: How often the fault has come back. Each time doubles the release delay.
                        type: integer
                      dryRun:
                        description: No taint is written.
                        type: boolean
                parents:
                  description: The groups that it belongs to by --tier-labels, nearest first.
                  type: array
                  items:
                    type: object
                    required: [name, tier, tierName, label, value]
                    properties:
                      name:
                        description: The name of the group's HyperNode.
                        type: string
                      tier: {type: integer}
                      tierName: {type: string}
                      label: {type: string}
                      value: {type: string}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
