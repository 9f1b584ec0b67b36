{{/* Gives the policy that limits what the account of this scope may change on a Node. */}}
{{- define "matrixcontroller.nodePolicy" -}}
# RBAC cannot narrow `patch` on Nodes to one label, one taint and one condition.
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
        # A write to the status can change labels and annotations too.
        resources: [nodes, nodes/status]
        operations: [UPDATE]
  matchConditions:
    - name: from-the-controller
      expression: >-
        request.userInfo.username ==
        'system:serviceaccount:{{ .Release.Namespace }}:{{ include "superpod.v1.name" . }}'
  variables:
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    - {name: labels, expression: "object.metadata.?labels.orValue({})"}
    - {name: oldLabels, expression: "oldObject.metadata.?labels.orValue({})"}
    - {name: taints, expression: "object.spec.?taints.orValue([])"}
    - {name: oldTaints, expression: "oldObject.spec.?taints.orValue([])"}
  validations:
    # The API server has already recorded this write in managedFields.
    - expression: >-
        [variables.new.metadata, variables.old.metadata].all(fields, fields.all(key,
          key in ['labels', 'managedFields'] ||
          variables.new.metadata[?key] == variables.old.metadata[?key]))
      message: the controller may change nothing in a Node's metadata but its own label
      reason: Forbidden
    - expression: >-
        [variables.labels, variables.oldLabels].all(labels, labels.all(key,
          key == 'matrix.openfuyao.cn/superpod' ||
          variables.labels[?key] == variables.oldLabels[?key]))
      message: the controller may change no label of a Node but matrix.openfuyao.cn/superpod
      reason: Forbidden
    - expression: >-
        [variables.new.spec, variables.old.spec].all(fields, fields.all(key,
          key == 'taints' || variables.new.spec[?key] == variables.old.spec[?key]))
      message: the controller may change nothing in a Node's spec but its own taint
      reason: Forbidden
    - expression: >-
        variables.taints.filter(taint, taint.key != 'matrix.openfuyao.cn/fabric-fault') ==
        variables.oldTaints.filter(taint, taint.key != 'matrix.openfuyao.cn/fabric-fault')
      message: the controller may change no taint of a Node but matrix.openfuyao.cn/fabric-fault
      reason: Forbidden
    - expression: >-
        variables.taints.all(taint, taint.effect == 'NoSchedule' || taint in variables.oldTaints)
      message: the controller may give its taint no effect but NoSchedule
      reason: Forbidden
    - expression: >-
        [variables.new.status, variables.old.status].all(fields, fields.all(key,
          key == 'conditions' || variables.new.status[?key] == variables.old.status[?key]))
      message: the controller may change nothing in a Node's status but its own condition
      reason: Forbidden
    - expression: >-
        object.status.?conditions.orValue([]).filter(c, c.type != 'UBFabricFault') ==
        oldObject.status.?conditions.orValue([]).filter(c, c.type != 'UBFabricFault')
      message: the controller may change no condition of a Node but UBFabricFault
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
