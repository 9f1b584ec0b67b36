{{ include "superpod.v1.serviceAccount" . }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - apiGroups: [matrix.openfuyao.cn]
    resources: [matrixmetrics]
    verbs: [list, watch, create, update]
  # To see that the CRD of this name is ours.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [matrixmetrics.matrix.openfuyao.cn]
    verbs: [list, watch]
