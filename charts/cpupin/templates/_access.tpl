{{/* Gives the webhook's permissions. RBAC cannot narrow `patch` to one field, so policies do. */}}
{{- define "cpupin.access" -}}
{{- $name := include "superpod.v1.name" . }}
{{- $managed := not .Values.certificate.existingSecret -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "superpod.v1.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  {{- if $managed }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ include "cpupin.service" . }}]
    verbs: [list, watch, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "superpod.v1.metadata" . | nindent 2 }}
{{ include "superpod.v1.roleGrant" (list . "ClusterRole" $name) }}
---
{{ include "cpupin.policy" (list . "" "pods") }}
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
{{- if $managed }}
---
{{ include "cpupin.policy" (list . "admissionregistration.k8s.io" "mutatingwebhookconfigurations") }}
    - expression: >-
        object.webhooks.map(entry, entry.name) == oldObject.webhooks.map(entry, entry.name) &&
        object.webhooks.all(entry, oldObject.webhooks.all(old, old.name != entry.name || (
          entry.clientConfig.?service == old.clientConfig.?service &&
          entry.clientConfig.?url == old.clientConfig.?url &&
          [dyn(entry), dyn(old)].all(fields, fields.all(key,
            key == 'clientConfig' || dyn(entry)[?key] == dyn(old)[?key])))))
      message: the webhook may change only caBundle
      reason: Forbidden
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "superpod.v1.namespacedMetadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "cpupin.service" . }}-certificate]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "superpod.v1.namespacedMetadata" . | nindent 2 }}
{{ include "superpod.v1.roleGrant" (list . "Role" $name) }}
{{- end }}
{{- end }}

{{/* Gives a policy, from a list of the webhook's scope, an API group and a resource. More validations may follow. */}}
{{- define "cpupin.policy" -}}
{{- $scope := index . 0 }}
{{- $account := include "superpod.v1.name" $scope }}
{{- $name := printf "%s-%s" $account (index . 2) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "superpod.v1.labels" $scope | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "superpod.v1.labels" $scope | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [{{ index . 1 | quote }}]
        apiVersions: ["*"]
        resources: [{{ index . 2 }}]
        operations: [UPDATE]
  matchConditions:
    - name: from-the-webhook
      expression: >-
        request.userInfo.username ==
        'system:serviceaccount:{{ $scope.Release.Namespace }}:{{ $account }}'
  validations:
    # The API server has already recorded this write in these two fields.
    - expression: >-
        [dyn(object.metadata), dyn(oldObject.metadata)].all(fields, fields.all(key,
          key in ['generation', 'managedFields'] ||
          dyn(object.metadata)[?key] == dyn(oldObject.metadata)[?key]))
      message: the webhook may not change metadata
      reason: Forbidden
{{- end }}
