# For people who run `why`, `doctor`, `status` or `ui`. It is bound to nobody, and shows no workload.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "superpod.v1.metadataNamed" (list . (print "superpod-reader" (include "superpod.v1.suffix" .))) | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get, list, watch]}
  - apiGroups: [matrix.openfuyao.cn]
    resources: [superpods, matrixmetrics, superpodconfigs]
    verbs: [get, list, watch]
  - {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [get, list, watch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [topologies, resourceflavors], verbs: [get, list]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [superpod-controller, superpod-elastic]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "matrixcontroller.schedulerConfig" . | base | toJson }}]
    verbs: [get]
---
# The workloads that those commands read. Bind it in one namespace, or in all for an operator.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "superpod.v1.metadataNamed" (list . (print "superpod-workload-reader" (include "superpod.v1.suffix" .))) | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims, limitranges, resourcequotas, events, configmaps]
    verbs: [get, list, watch]
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [get, list, watch]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get, list, watch]}
  - {apiGroups: [mindxdl.gitee.com], resources: [ascendjobs], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
