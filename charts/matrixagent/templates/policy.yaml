{{- if .Values.admissionPolicy.enabled }}
# RBAC cannot say "its own". A pod's token names the node that the pod runs on.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "superpod.v1.metadata" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [matrix.openfuyao.cn]
        apiVersions: ["*"]
        resources: [matrixmetrics]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: from-an-agent
      expression: >-
        request.userInfo.username ==
        'system:serviceaccount:{{ .Release.Namespace }}:{{ include "superpod.v1.name" . }}'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][0].orValue('')
  validations:
    - expression: variables.node != ''
      message: an agent needs a token that is bound to its pod or its Node
      reason: Forbidden
    - expression: object.metadata.name == variables.node
      messageExpression: "'the agent of ' + variables.node + ' may write only its own MatrixMetric'"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "superpod.v1.metadata" . | nindent 2 }}
spec:
  policyName: {{ include "superpod.v1.name" . }}
  validationActions: [Deny]
{{- end }}
