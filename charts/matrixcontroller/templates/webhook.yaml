{{- $webhook := include "matrixcontroller.webhook" . | fromJson }}
{{- if $webhook }}
{{- $_ := set $webhook "root" . }}
{{- $domain := "admission.matrix.openfuyao.cn" }}
{{ include "superpod.v1.webhookObjects" $webhook }}
{{- if include "matrixcontroller.hasPolicies" . }}
---
{{ include "superpod.v1.caBundlePolicy" $webhook }}
{{- end }}
---
{{ include "superpod.v1.webhookConfiguration" $webhook }}
webhooks:
  # A request that this entry selects fails while no controller answers, so it selects few.
  - failurePolicy: Fail
    timeoutSeconds: 10
    {{- include "superpod.v1.webhookEntry" (list $webhook "repairs" $domain "/mutate") | nindent 4 }}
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
  - failurePolicy: Ignore
    timeoutSeconds: 2
    {{- include "superpod.v1.webhookEntry" (list $webhook "warnings" $domain "/warn") | nindent 4 }}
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
{{- end }}
