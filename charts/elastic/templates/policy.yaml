{{- $name := include "superpod.elastic.name" . }}
# In the moment of a replacement, a controller that crashed could not tell a deletion by the Job's
# owner from its own. So only a conditional deletion by somebody who may write records is accepted.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "superpod.elastic.metadata" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [batch.volcano.sh]
        apiVersions: ["*"]
        resources: [jobs]
        operations: [DELETE]
  matchConditions:
    - name: being-replaced
      expression: >-
        'matrix.openfuyao.cn/elastic-replacing' in oldObject.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        request.?options.?preconditions.?resourceVersion.hasValue() &&
        authorizer.group('matrix.openfuyao.cn').resource('elasticrecords').check('update').allowed()
      message: this Job is being replaced at another size; delete it again in a moment
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "superpod.elastic.metadata" . | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
# The controller yields to its Lease in any namespace, where a tenant could otherwise forge one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-lease
  labels:
    {{- include "superpod.elastic.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [coordination.k8s.io]
        apiVersions: ["*"]
        resources: [leases]
        resourceNames: [superpod-elastic, superpod-elastic-dry-run]
        operations: [CREATE, UPDATE]
  matchConditions:
    # A Node of that name has its Lease there, which the controller does not heed.
    - name: not-of-a-node
      expression: request.namespace != 'kube-node-lease'
  validations:
    - expression: >-
        authorizer.group('matrix.openfuyao.cn').resource('elasticrecords').check('update').allowed()
      message: the Leases of superpod-elastic are only for those who may update ElasticRecords
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-lease
  labels:
    {{- include "superpod.elastic.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-lease
  validationActions: [Deny]
