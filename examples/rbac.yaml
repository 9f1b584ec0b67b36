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
  # `patch` sets the label matrix.openfuyao.cn/superpod. Unlike the chart, this file has no admission
  # policy that allows only that. Without the verb the controller does all its other work.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [matrix.openfuyao.cn], resources: [matrixmetrics], verbs: [list, watch]}
  - apiGroups: [matrix.openfuyao.cn]
    resources: [superpods]
    verbs: [get, list, watch, create, update, delete]
  - {apiGroups: [matrix.openfuyao.cn], resources: [superpods/status], verbs: [update]}
  # It stores the last explicit choice of linkage.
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
kind: Role
metadata: {name: superpod-controller-events, namespace: default}
rules:
  - {apiGroups: [""], resources: [events], verbs: [create]}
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
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: superpod-controller-events, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: superpod-controller-events}
subjects: [{kind: ServiceAccount, name: superpod-controller, namespace: kube-system}]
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
