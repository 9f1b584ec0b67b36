---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: elasticrecords.matrix.openfuyao.cn
spec:
  group: matrix.openfuyao.cn
  scope: Cluster
  names:
    kind: ElasticRecord
    listKind: ElasticRecordList
    plural: elasticrecords
    singular: elasticrecord
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Namespace, type: string, jsonPath: .spec.namespace}
        - {name: Job, type: string, jsonPath: .spec.name}
        - {name: Replicas, type: integer, jsonPath: .spec.size.replicas}
        - {name: Original, type: integer, jsonPath: .spec.originalSize.replicas}
        - {name: Resize, type: string, jsonPath: .spec.resize.phase}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: What the elastic controller knows of a Job that it has resized.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              # So that managedFields does not list every key of the manifests.
              x-kubernetes-map-type: atomic
              x-kubernetes-preserve-unknown-fields: true
              required: [namespace, name, uid, size, originalSize, original]
              properties:
                namespace: {type: string}
                name: {type: string}
                kind:
                  description: The kind of the job. Without this field it is a Volcano Job.
                  type: string
                uid:
                  description: Of the Job that exists, or that is being replaced.
                  type: string
                size:
                  description: The replicas of that Job, and the NPUs of each.
                  type: object
                  properties: {replicas: {type: integer}, npus: {type: integer}}
                originalSize:
                  type: object
                  properties: {replicas: {type: integer}, npus: {type: integer}}
                original:
                  description: The manifest as it was submitted.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                resize:
                  description: The resize under way, with the manifest of the replacement.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    phase: {type: string, enum: [Prepared, Committed]}
