{{ include "superpod.v1.serviceAccount" . }}
rules:
  # To set its label, its taint and its condition. The admission policy allows no other change.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [matrix.openfuyao.cn], resources: [matrixmetrics], verbs: [list, watch]}
  - apiGroups: [matrix.openfuyao.cn]
    resources: [superpods]
    verbs: [get, list, watch, create, update, delete]
  - {apiGroups: [matrix.openfuyao.cn], resources: [superpods/status], verbs: [update]}
  # It stores the last explicit choices of linkage and quarantine.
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
  # To judge gangs and to find idle nodes. With linkage off too, so that `kubectl set env` can turn it on.
  - {apiGroups: [""], resources: [pods, limitranges], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [list, watch]}
  # To see whether Volcano's scheduler has the plugins that enforce a hard constraint.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "matrixcontroller.schedulerConfig" . | base | toJson }}]
    verbs: [list, watch]
  # An Event about a gang lives in the gang's namespace.
  - {apiGroups: [""], resources: [events], verbs: [create]}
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
