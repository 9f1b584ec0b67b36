{{/* These templates give service accounts, roles and admission policies. */}}

{{/* Gives the service account, and its ClusterRole up to the rules, which the caller adds. */}}
{{- define "superpod.v1.serviceAccount" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "superpod.v1.namespacedMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "superpod.v1.metadata" . | nindent 2 }}
{{ include "superpod.v1.roleGrant" (list . "ClusterRole" (include "superpod.v1.name" .)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "superpod.v1.metadata" . | nindent 2 }}
{{- end }}

{{/* Gives the body of a binding, from a list of the root and the kind and name of the role. */}}
{{- define "superpod.v1.roleGrant" -}}
{{- $root := index . 0 -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ index . 2 }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "superpod.v1.name" $root }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end }}

{{/*
Gives a policy that lets only those who may update one of our resources write a controller's Leases.
It takes a dict of `root`, `leases` (their names), `resource` and the `message` of a refusal.
*/}}
{{- define "superpod.v1.leasePolicy" -}}
{{- $name := include "superpod.v1.name" .root -}}
# The controller yields to its Lease in any namespace, where a tenant could otherwise forge one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-lease
  labels:
    {{- include "superpod.v1.labels" .root | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [coordination.k8s.io]
        apiVersions: ["*"]
        resources: [leases]
        resourceNames: [{{ join ", " .leases }}]
        operations: [CREATE, UPDATE]
  matchConditions:
    # A Node of that name has its Lease there, which the controller does not heed.
    - name: not-of-a-node
      expression: request.namespace != 'kube-node-lease'
  validations:
    - expression: >-
        authorizer.group('matrix.openfuyao.cn').resource('{{ .resource }}').check('update').allowed()
      message: {{ .message }}
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-lease
  labels:
    {{- include "superpod.v1.labels" .root | nindent 4 }}
spec:
  policyName: {{ $name }}-lease
  validationActions: [Deny]
{{- end }}
