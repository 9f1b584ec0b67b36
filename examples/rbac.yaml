# For daemons that run outside pods: an account for each, with the permissions of its chart.
apiVersion: v1
kind: ServiceAccount
metadata: {name: superpod-agent, namespace: kube-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: superpod-controller, namespace: kube-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: superpod-exporter, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: superpod-agent}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - apiGroups: [matrix.openfuyao.cn]
    resources: [matrixmetrics]
    verbs: [list, watch, create, update]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [matrixmetrics.matrix.openfuyao.cn]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: superpod-controller}
rules:
  # To set its label, its taint and its condition. The admission policy allows no other change.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [matrix.openfuyao.cn], resources: [matrixmetrics], verbs: [list, watch]}
  - apiGroups: [matrix.openfuyao.cn]
    resources: [superpods]
    verbs: [get, list, watch, create, update, delete]
  - {apiGroups: [matrix.openfuyao.cn], resources: [superpods/status], verbs: [update]}
  # It stores the last explicit choices of linkage and quarantine.
  - apiGroups: [matrix.openfuyao.cn]
    resources: [superpodconfigs]
    verbs: [list, watch, create, patch]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [superpods.matrix.openfuyao.cn, hypernodes.topology.volcano.sh]
    verbs: [list, watch]
  # To stand by while a controller leads in another namespace.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [superpod-controller]
    verbs: [list]
  # To judge gangs and to find idle nodes. With linkage off too, so that `kubectl set env` can turn it on.
  - {apiGroups: [""], resources: [pods, limitranges], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [list, watch]}
  # To see whether Volcano's scheduler has the plugins that enforce a hard constraint.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [volcano-scheduler-configmap]
    verbs: [list, watch]
  # An Event about a gang lives in the gang's namespace.
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: superpod-controller, namespace: kube-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [superpod-controller]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: superpod-exporter}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [matrix.openfuyao.cn], resources: [superpods], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: superpod-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: superpod-agent}
subjects: [{kind: ServiceAccount, name: superpod-agent, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: superpod-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: superpod-controller}
subjects: [{kind: ServiceAccount, name: superpod-controller, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: superpod-exporter}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: superpod-exporter}
subjects: [{kind: ServiceAccount, name: superpod-exporter, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: superpod-controller, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: superpod-controller}
subjects: [{kind: ServiceAccount, name: superpod-controller, namespace: kube-system}]
---
# For people who run `why`, `doctor`, `status` or `ui`. It is bound to nobody, and shows no workload.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: superpod-reader}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get, list, watch]}
  - apiGroups: [matrix.openfuyao.cn]
    resources: [superpods, matrixmetrics, superpodconfigs]
    verbs: [get, list, watch]
  - {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [get, list, watch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [topologies, resourceflavors], verbs: [get, list]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [superpod-controller, superpod-elastic]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [volcano-scheduler-configmap]
    verbs: [get]
---
# The workloads that those commands read. Bind it in one namespace, or in all for an operator.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: superpod-workload-reader}
rules:
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims, limitranges, resourcequotas, events, configmaps]
    verbs: [get, list, watch]
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [get, list, watch]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get, list, watch]}
  - {apiGroups: [mindxdl.gitee.com], resources: [ascendjobs], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
---
# RBAC cannot narrow `patch` on Nodes to one label, one taint and one condition.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: superpod-controller}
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
        'system:serviceaccount:kube-system:superpod-controller'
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
metadata: {name: superpod-controller}
spec:
  policyName: superpod-controller
  validationActions: [Deny]
---
# The controller yields to its Lease in any namespace, where a tenant could otherwise forge one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: superpod-controller-lease}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [coordination.k8s.io]
        apiVersions: ["*"]
        resources: [leases]
        resourceNames: [superpod-controller]
        operations: [CREATE, UPDATE]
  matchConditions:
    # A Node of that name has its Lease there, which the controller does not heed.
    - name: not-of-a-node
      expression: request.namespace != 'kube-node-lease'
  validations:
    - expression: >-
        authorizer.group('matrix.openfuyao.cn').resource('superpods').check('update').allowed()
      message: the Lease superpod-controller is only for those who may update SuperPods
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: superpod-controller-lease}
spec:
  policyName: superpod-controller-lease
  validationActions: [Deny]
