{{- if ne (toString (.Values.admissionPolicy).enabled) "false" }}
{{- $label := "matrix.openfuyao.cn/superpod" }}
{{- $message := printf "the controller may change only the label %s of a Node" $label }}
# RBAC cannot narrow `patch` on Nodes to one label.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "superpod.v1.metadata" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: [nodes]
        operations: [UPDATE]
  matchConditions:
    - name: from-the-controller
      expression: >-
        request.userInfo.username ==
        'system:serviceaccount:{{ .Release.Namespace }}:{{ include "superpod.v1.name" . }}'
  variables:
    - {name: metadata, expression: dyn(object.metadata)}
    - {name: oldMetadata, expression: dyn(oldObject.metadata)}
    - {name: labels, expression: "object.metadata.?labels.orValue({})"}
    - {name: oldLabels, expression: "oldObject.metadata.?labels.orValue({})"}
  validations:
    # The status needs no rule: the API server ignores it except in a write to nodes/status.
    - expression: object.spec == oldObject.spec
      message: {{ $message }}, and not its spec
      reason: Forbidden
    # The API server has already recorded this write in managedFields.
    - expression: >-
        [variables.metadata, variables.oldMetadata].all(fields, fields.all(key,
          key in ['labels', 'managedFields'] ||
          variables.metadata[?key] == variables.oldMetadata[?key]))
      message: {{ $message }}, and no other metadata
      reason: Forbidden
    - expression: >-
        [variables.labels, variables.oldLabels].all(labels, labels.all(key,
          key == '{{ $label }}' || variables.labels[?key] == variables.oldLabels[?key]))
      message: {{ $message }}, and no other label
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "superpod.v1.metadata" . | nindent 2 }}
spec:
  policyName: {{ include "superpod.v1.name" . }}
  validationActions: [Deny]
---
{{ include "superpod.v1.leasePolicy" (dict
  "root" .
  "leases" (list "superpod-controller")
  "resource" "superpods"
  "message" "the Lease superpod-controller is only for those who may update SuperPods"
) }}
{{- end }}
