{{ include "superpod.superpodexporter.account" . }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [matrix.openfuyao.cn], resources: [superpods], verbs: [get]}
