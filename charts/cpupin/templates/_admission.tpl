{{/* Gives the configuration, from the library's dict for a webhook. */}}
{{- define "cpupin.admission" -}}
{{- $label := "matrix.openfuyao.cn/cpu-pinning" }}
{{- $domain := "cpupin.matrix.openfuyao.cn" -}}
# Configurations run in the order of their names. We must see a guest before virt-api-mutator adds defaults.
{{ include "superpod.v1.webhookConfiguration" . }}
webhooks:
  - failurePolicy: Fail
    {{- include "superpod.v1.webhookEntry" (list . "guests" $domain "/mutate") | nindent 4 }}
    objectSelector:
      matchExpressions:
        - {key: {{ $label }}, operator: Exists}
        - {key: {{ $label }}, operator: NotIn, values: ["false"]}
    rules:
      - apiGroups: [kubevirt.io]
        apiVersions: [v1]
        resources: [virtualmachineinstances]
        operations: [CREATE, UPDATE]
    # KubeVirt's updates of a running guest must not depend on us.
    matchConditions:
      - name: created-or-relabelled
        expression: >-
          request.operation == 'CREATE' ||
          object.metadata.?labels[?'{{ $label }}'].orValue('false') !=
          oldObject.metadata.?labels[?'{{ $label }}'].orValue('false')
  - failurePolicy: Fail
    {{- include "superpod.v1.webhookEntry" (list . "launchers" $domain "/mutate") | nindent 4 }}
    objectSelector:
      matchLabels: {kubevirt.io: virt-launcher, {{ $label }}: "true"}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  # A migration lacks its guest's labels, so we are asked about all, and must not hold them up.
  - failurePolicy: Ignore
    {{- include "superpod.v1.webhookEntry" (list . "migrations" $domain "/mutate") | nindent 4 }}
    timeoutSeconds: 2
    rules:
      - apiGroups: [kubevirt.io]
        apiVersions: [v1]
        resources: [virtualmachineinstancemigrations]
        operations: [CREATE]
{{- end }}
