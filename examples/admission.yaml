# Registers the admission of a controller that runs outside pods, under the account of rbac.yaml.
# The API server must reach the controller's --webhook-listen at the two URLs below.
# docs/guides/admission.md#without-pods-or-the-chart has the steps.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: kube-matrix-controller
  annotations:
    # The controller writes each entry's caBundle, from the certificate in this Secret.
    matrix.openfuyao.cn/certificate-secret: kube-system/kube-matrix-controller-certificate
webhooks:
  # A request that this entry selects fails while no controller answers, so it selects few.
  - name: repairs.admission.matrix.openfuyao.cn
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    clientConfig:
      url: https://127.0.0.1:8443/mutate
    rules:
      - apiGroups: [scheduling.volcano.sh]
        apiVersions: [v1beta1]
        resources: [podgroups]
        operations: [CREATE]
      - apiGroups: [batch.volcano.sh]
        apiVersions: [v1alpha1]
        resources: [jobs]
        operations: [CREATE]
    matchConditions:
      - name: not-the-podgroup-of-a-job
        expression: >-
          request.kind.kind != 'PodGroup' ||
          !object.metadata.?ownerReferences.orValue([]).exists(owner,
            owner.apiVersion == 'batch.volcano.sh/v1alpha1' && owner.kind == 'Job')
      - name: not-an-elastic-replacement
        expression: >-
          request.kind.kind != 'Job' ||
          !('matrix.openfuyao.cn/elastic-resize' in object.metadata.?annotations.orValue({}))
      # Each list of one item gives that item a name.
      - name: only-annotated-or-hard-without-a-tier
        expression: >-
          [object.?spec.orValue({})].exists(spec, [spec.?tasks.orValue([])].exists(tasks,
            !has(spec.networkTopology) &&
            ['volcano.sh/network-topology-mode', 'volcano.sh/network-topology-highest-tier'].exists(key,
              key in object.metadata.?annotations.orValue({}) ||
              size(tasks) > 0 && tasks.all(task, key in task.?template.?metadata.?annotations.orValue({})))
            ||
            [spec.?subGroupPolicy.orValue([]) +
              tasks.filter(task, has(task.partitionPolicy)).map(task, task.partitionPolicy)].exists(parts,
              (size(parts) > 0 ? parts : [spec]).exists(part,
                has(part.networkTopology) &&
                part.networkTopology.?mode.orValue('hard') == 'hard' &&
                !has(part.networkTopology.highestTierAllowed) &&
                part.networkTopology.?highestTierName.orValue('') == ''))))
  # This entry sees the object as the one above has left it.
  - name: warnings.admission.matrix.openfuyao.cn
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      url: https://127.0.0.1:8443/warn
    rules:
      - apiGroups: [scheduling.volcano.sh]
        apiVersions: [v1beta1]
        resources: [podgroups]
        operations: [CREATE]
      - apiGroups: [batch.volcano.sh]
        apiVersions: [v1alpha1]
        resources: [jobs]
        operations: [CREATE]
      - apiGroups: [mindxdl.gitee.com]
        apiVersions: [v1]
        resources: [ascendjobs]
        operations: [CREATE]
    matchConditions:
      - name: not-the-podgroup-of-a-job
        expression: >-
          request.kind.kind != 'PodGroup' ||
          !object.metadata.?ownerReferences.orValue([]).exists(owner,
            owner.apiVersion == 'batch.volcano.sh/v1alpha1' && owner.kind == 'Job')
      - name: asks-for-a-topology-or-elasticity
        expression: >-
          request.kind.kind != 'PodGroup' && 'elastic-scheduling' in object.metadata.?labels.orValue({}) ||
          request.kind.kind != 'AscendJob' &&
          [object.?spec.orValue({})].exists(spec, [spec.?tasks.orValue([])].exists(tasks,
            has(spec.networkTopology) ||
            spec.?subGroupPolicy.orValue([]).exists(policy, has(policy.networkTopology)) ||
            tasks.exists(task, task.?partitionPolicy.?networkTopology.hasValue()) ||
            ['volcano.sh/network-topology-mode', 'volcano.sh/network-topology-highest-tier'].exists(key,
              key in object.metadata.?annotations.orValue({}) ||
              tasks.exists(task, key in task.?template.?metadata.?annotations.orValue({})))))
---
# The controller fills it in. RBAC could not limit the controller to creating only this Secret.
apiVersion: v1
kind: Secret
metadata: {name: kube-matrix-controller-certificate, namespace: kube-system}
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: superpod-controller-admission, namespace: kube-system}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [kube-matrix-controller-certificate]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: superpod-controller-admission, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: superpod-controller-admission}
subjects: [{kind: ServiceAccount, name: superpod-controller, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: superpod-controller-admission}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [kube-matrix-controller]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: superpod-controller-admission}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: superpod-controller-admission}
subjects: [{kind: ServiceAccount, name: superpod-controller, namespace: kube-system}]
---
# RBAC cannot narrow `patch` to one field, so this policy does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: superpod-controller-admission}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: ["*"]
        resources: [mutatingwebhookconfigurations]
        operations: [UPDATE]
  matchConditions:
    - name: from-the-controller
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:superpod-controller'
  validations:
    # The API server has already recorded this write in these two fields.
    - expression: >-
        [dyn(object.metadata), dyn(oldObject.metadata)].all(fields, fields.all(key,
          key in ['generation', 'managedFields'] ||
          dyn(object.metadata)[?key] == dyn(oldObject.metadata)[?key]))
      message: the controller may not change metadata
      reason: Forbidden
    - expression: >-
        object.webhooks.map(entry, entry.name) == oldObject.webhooks.map(entry, entry.name) &&
        object.webhooks.all(entry, oldObject.webhooks.all(old, old.name != entry.name || (
          entry.clientConfig.?service == old.clientConfig.?service &&
          entry.clientConfig.?url == old.clientConfig.?url &&
          [dyn(entry), dyn(old)].all(fields, fields.all(key,
            key == 'clientConfig' || dyn(entry)[?key] == dyn(old)[?key])))))
      message: the controller may change only caBundle
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: superpod-controller-admission}
spec:
  policyName: superpod-controller-admission
  validationActions: [Deny]
