{{ include "superpod.elastic.account" . }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  # For the whole cluster, since a Role needs its namespace, and mindx-dl may come later.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [matrix.openfuyao.cn], resources: [superpods, matrixmetrics], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [delete]}
  # Updates only set and remove finalizers.
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "superpod.elastic.namespaced" . | nindent 2 }}
rules:
  # The records.
  - {apiGroups: [""], resources: [configmaps], verbs: [create, update, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [superpod-elastic]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "superpod.elastic.namespaced" . | nindent 2 }}
{{ include "superpod.elastic.grant" (list . "Role" (include "superpod.elastic.name" .)) }}
