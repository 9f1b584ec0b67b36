{{ include "superpod.v1.serviceAccount" . }}
rules:
  # To set the label matrix.openfuyao.cn/superpod. The admission policy allows no other change.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [matrix.openfuyao.cn], resources: [matrixmetrics], verbs: [list, watch]}
  - apiGroups: [matrix.openfuyao.cn]
    resources: [superpods]
    verbs: [get, list, watch, create, update, delete]
  - {apiGroups: [matrix.openfuyao.cn], resources: [superpods/status], verbs: [update]}
  # It stores the last explicit choice of linkage.
  - apiGroups: [matrix.openfuyao.cn]
    resources: [superpodconfigs]
    verbs: [list, watch, create, patch]
  # With linkage off too: to remove ours, and so that `kubectl set env` can turn it on.
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [get, list, watch, create, update, delete]
  # To see that the first is ours, and whether the second stores `tierName`.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [superpods.matrix.openfuyao.cn, hypernodes.topology.volcano.sh]
    verbs: [list, watch]
  # To stand by while a controller leads in another namespace.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [superpod-controller]
    verbs: [list]
  {{- if .Values.capacityMetrics }}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "superpod.v1.namespacedMetadata" . | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [superpod-controller]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "superpod.v1.namespacedMetadata" . | nindent 2 }}
{{ include "superpod.v1.roleGrant" (list . "Role" (include "superpod.v1.name" .)) }}
---
# Events about objects without a namespace live in `default`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "superpod.v1.name" . }}-events
  namespace: default
  labels:
    {{- include "superpod.v1.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "superpod.v1.name" . }}-events
  namespace: default
  labels:
    {{- include "superpod.v1.labels" . | nindent 4 }}
{{ include "superpod.v1.roleGrant" (list . "Role" (printf "%s-events" (include "superpod.v1.name" .))) }}
