{{ include "superpod.v1.serviceAccount" . }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [matrix.openfuyao.cn], resources: [superpods], verbs: [get]}
