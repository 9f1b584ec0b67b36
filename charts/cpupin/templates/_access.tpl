{{/* Gives the webhook's permissions. RBAC cannot narrow `patch` to one field, so a policy does. */}}
{{- define "cpupin.access" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "superpod.v1.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "superpod.v1.metadata" . | nindent 2 }}
{{ include "superpod.v1.roleGrant" (list . "ClusterRole" (include "superpod.v1.name" .)) }}
---
{{ include "superpod.v1.webhookPolicy" (list . "" "pods") }}
    - expression: >-
        oldObject.metadata.?labels[?'matrix.openfuyao.cn/cpu-pinning'].orValue('') == 'true' &&
        oldObject.status.?containerStatuses.orValue([]).exists(container,
          container.name == 'compute' && has(container.state.terminated))
      message: the webhook may change only the pod of a pinned guest whose launcher has exited
      reason: Forbidden
    - expression: >-
        [dyn(object.spec), dyn(oldObject.spec)].all(fields, fields.all(key,
          key == 'activeDeadlineSeconds' || dyn(object.spec)[?key] == dyn(oldObject.spec)[?key]))
      message: the webhook may change only activeDeadlineSeconds
      reason: Forbidden
{{- end }}
