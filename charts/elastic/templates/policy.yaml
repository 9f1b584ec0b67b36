{{- $name := include "superpod.v1.name" . }}
# In the moment of a replacement, a controller that crashed could not tell a deletion by the Job's
# owner from its own. So only a conditional deletion by somebody who may write records is accepted.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "superpod.v1.metadata" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [batch.volcano.sh]
        apiVersions: ["*"]
        resources: [jobs]
        operations: [DELETE]
      - apiGroups: [mindxdl.gitee.com]
        apiVersions: ["*"]
        resources: [ascendjobs]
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
  {{- include "superpod.v1.metadata" . | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
{{ include "superpod.v1.leasePolicy" (dict
  "root" .
  "leases" (list "superpod-elastic" "superpod-elastic-dry-run")
  "resource" "elasticrecords"
  "message" "the Leases of superpod-elastic are only for those who may update ElasticRecords"
) }}
