{{/* Takes the webhook's scope and the issuer's certificate in base64. */}}
{{- define "cpupin.admission" -}}
{{- $scope := index . 0 }}
{{- $label := "matrix.openfuyao.cn/cpu-pinning" }}
{{- $client := dict "service" (dict "name" "superpod-cpupin" "namespace" $scope.Release.Namespace "path" "/mutate") }}
{{- with index . 1 }}{{ $_ := set $client "caBundle" . }}{{ end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  # Webhooks run in the order of these names. We must see a guest before virt-api-mutator adds defaults.
  name: superpod-cpupin
  labels:
    {{- include "superpod.cpupin.labels" $scope | nindent 4 }}
  {{- with $scope.Values.certificate.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
webhooks:
  - name: guests.cpupin.matrix.openfuyao.cn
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
  - name: launchers.cpupin.matrix.openfuyao.cn
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig: {{ toJson $client }}
    objectSelector:
      matchLabels: {kubevirt.io: virt-launcher, {{ $label }}: "true"}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
{{- end }}
