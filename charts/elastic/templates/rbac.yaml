{{ include "superpod.v1.serviceAccount" . }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  # For the whole cluster, since a Role needs its namespace, and mindx-dl may come later.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  # A Job can own objects of any kind. Only their metadata is asked for.
  - {apiGroups: ["*"], resources: ["*"], verbs: [list]}
  # To change their owner, and to reset an AscendJob's rank table.
  - apiGroups: [""]
    resources: [configmaps, secrets, services, persistentvolumeclaims]
    verbs: [patch]
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [patch]}
  {{- range .Values.ownedResources }}
  {{- $parts := splitn "." 2 . }}
  - {apiGroups: [{{ $parts._1 | default "" | quote }}], resources: [{{ quote $parts._0 }}], verbs: [patch]}
  {{- end }}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [matrix.openfuyao.cn], resources: [superpods, matrixmetrics], verbs: [list, watch]}
  - {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: [list, watch]}
  # Admission adds to a Job's pods from these.
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
  # A Job does not grow beyond these.
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues, podgroups], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [delete]}
  # To stop an AscendJob.
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [get, patch]}
  - apiGroups: [matrix.openfuyao.cn]
    resources: [elasticrecords]
    verbs: [get, list, watch, create, update, delete]
  # An annotation there says that the records of version 1 have been imported.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [elasticrecords.matrix.openfuyao.cn]
    verbs: [get, patch]
  # To stop a Job.
  - {apiGroups: [batch.volcano.sh], resources: [jobs/status], verbs: [update]}
  # Updates only set and remove our annotations and finalizer.
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [mindxdl.gitee.com]
    resources: [ascendjobs]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "superpod.v1.namespacedMetadata" . | nindent 2 }}
rules:
  # A record of version 1 goes once it is imported.
  - {apiGroups: [""], resources: [configmaps], verbs: [delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [superpod-elastic, superpod-elastic-dry-run]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "superpod.v1.namespacedMetadata" . | nindent 2 }}
{{ include "superpod.v1.roleGrant" (list . "Role" (include "superpod.v1.name" .)) }}
