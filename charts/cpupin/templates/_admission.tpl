{{- define "cpupin.admission" -}}
{{- $label := "matrix.openfuyao.cn/cpu-pinning" }}
{{- $given := .Values.certificate }}
{{- $service := include "cpupin.service" . }}
{{- $client := dict "service" (dict "name" $service "namespace" .Release.Namespace "path" "/mutate") }}
{{- with $given.caBundle }}{{ $_ := set $client "caBundle" (b64enc .) }}{{ end }}
{{- $annotations := deepCopy ($given.annotations | default dict) }}
{{- $domain := "cpupin.matrix.openfuyao.cn" }}
{{- if not $given.existingSecret }}
{{- $_ := set $annotations "matrix.openfuyao.cn/certificate-secret" (printf "%s/%s-certificate" .Release.Namespace $service) }}
{{- /* Under the same names, Helm 4 would refuse to replace a caBundle that the webhook has set. */}}
{{- $domain = printf "self-signed.%s" $domain }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  # Webhooks run in the order of these names. We must see a guest before virt-api-mutator adds defaults.
  name: {{ $service }}
  labels:
    {{- include "superpod.v1.labels" . | nindent 4 }}
  {{- with $annotations }}
  annotations: {{ toJson . }}
  {{- end }}
webhooks:
  - name: guests.{{ $domain }}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig: {{ toJson $client }}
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
  - name: launchers.{{ $domain }}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig: {{ toJson $client }}
    objectSelector:
      matchLabels: {kubevirt.io: virt-launcher, {{ $label }}: "true"}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  # A migration lacks its guest's labels, so we are asked about all, and must not hold them up.
  - name: migrations.{{ $domain }}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig: {{ toJson $client }}
    rules:
      - apiGroups: [kubevirt.io]
        apiVersions: [v1]
        resources: [virtualmachineinstancemigrations]
        operations: [CREATE]
{{- end }}
