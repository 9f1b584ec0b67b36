{{- define "cpupin.webhook" -}}
{{- $webhook := dict "root" . "service" (include "cpupin.service" .) "port" (int .Values.securePort) "certificate" .Values.certificate }}
{{- $image := include "superpod.v1.image" (list . .Values.image) | fromYaml }}
{{- if eq (int .Values.port) (int .Values.securePort) }}
{{- fail "webhook.port and webhook.securePort must differ" }}
{{- end }}
{{ include "superpod.v1.webhookObjects" $webhook }}
---
{{ include "superpod.v1.caBundlePolicy" $webhook }}
---
{{ include "cpupin.access" . }}
---
{{ include "cpupin.admission" $webhook }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "superpod.v1.namespacedMetadata" . | nindent 2 }}
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels:
      {{- include "superpod.v1.selector" . | nindent 6 }}
  template:
    metadata:
      {{- include "superpod.v1.podMetadata" . | nindent 6 }}
    spec:
      {{- include "superpod.v1.podSpec" . | nindent 6 }}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532}
      containers:
        - ports:
            - {name: http, containerPort: {{ int .Values.port }}}
            - {name: https, containerPort: {{ int .Values.securePort }}}
          {{- include "cpupin.container" . | nindent 10 }}
          {{- include "superpod.v1.webhookContainer" $webhook | nindent 10 }}
          env:
            - {name: HOOK_IMAGE, value: {{ toJson $image.image }}}
            - {name: HOOK_PULL_POLICY, value: {{ $image.imagePullPolicy }}}
            - {name: PER_SOCKET, value: {{ .Values.perSocket | quote }}}
            {{- with .Values.threadsPerCore }}
            - {name: THREADS_PER_CORE, value: {{ int . | quote }}}
            {{- end }}
            {{- include "superpod.v1.webhookVariables" $webhook | nindent 12 }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
      {{- include "superpod.v1.webhookVolumes" $webhook | nindent 6 }}
{{- include "superpod.v1.disruptionBudget" . }}
{{- end }}
{{- include "cpupin.part" (list . "webhook" "cpupin.webhook") }}
