# As much of Volcano's HyperNode as superpod relies on, for simulations and tests.
# Not for a real cluster: Volcano installs its own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hypernodes.topology.volcano.sh
spec:
  group: topology.volcano.sh
  scope: Cluster
  names: {kind: HyperNode, plural: hypernodes, singular: hypernode}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [tier]
              properties:
                tier: {type: integer}
                tierName: {type: string}
                members:
                  type: array
                  minItems: 1
                  items:
                    type: object
                    required: [type]
                    properties:
                      type: {type: string, enum: [Node, HyperNode]}
                      selector: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
