{{- if ne (toString (.Values.admissionPolicy).enabled) "false" }}
{{- $label := "matrix.openfuyao.cn/superpod" }}
{{- $message := printf "the controller may change only the label %s of a Node" $label }}
# RBAC cannot narrow `patch` on Nodes to one label.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "superpod.matrixcontroller.metadata" . | nindent 2 }}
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
        'system:serviceaccount:{{ .Release.Namespace }}:{{ include "superpod.matrixcontroller.name" . }}'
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
  {{- include "superpod.matrixcontroller.metadata" . | nindent 2 }}
spec:
  policyName: {{ include "superpod.matrixcontroller.name" . }}
  validationActions: [Deny]
{{- end }}
