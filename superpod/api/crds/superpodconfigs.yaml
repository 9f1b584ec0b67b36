apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: superpodconfigs.matrix.openfuyao.cn
spec:
  group: matrix.openfuyao.cn
  scope: Cluster
  names:
    kind: SuperPodConfig
    listKind: SuperPodConfigList
    plural: superpodconfigs
    singular: superpodconfig
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: HyperNodes, type: boolean, jsonPath: .spec.hypernodeEnabled}
        - {name: Quarantine, type: string, jsonPath: .spec.quarantine}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            The last explicit choice for each setting of the controller that can remove something.
            A controller that is started without the flag follows it.
          type: object
          x-kubernetes-validations:
            - rule: self.metadata.name == 'cluster'
              message: the only SuperPodConfig is named cluster
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                hypernodeEnabled:
                  description: Keep a Volcano HyperNode for each SuperPod. False removes ours.
                  type: boolean
                quarantine:
                  description: Taint nodes for faults of the fabric. With auto, while HyperNodes are kept.
                  type: string
                  enum: [auto, "on", "off", dry-run]
                tierLabels:
                  description: The tiers above the SuperPod, nearest first. An empty list removes ours.
                  type: array
                  maxItems: 8
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name, label]
                    properties:
                      name:
                        type: string
                        maxLength: 63
                        pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                        x-kubernetes-validations:
                          - rule: self != 'superpod'
                            message: superpod is the name of tier 1
                      label: {type: string, minLength: 1}
