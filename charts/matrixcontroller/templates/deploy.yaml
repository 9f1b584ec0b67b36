{{- /* Change this to "true" to turn it on by editing the chart. The value hypernodeEnabled wins. */}}
{{- $HYPERNODE_ENABLED := "" }}
{{- if kindIs "bool" .Values.hypernodeEnabled }}
{{- $HYPERNODE_ENABLED = toString .Values.hypernodeEnabled }}
{{- end }}
{{- $variables := include "matrixcontroller.variables" . | fromJson }}
{{- $webhook := include "matrixcontroller.webhook" . | fromJson }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "superpod.v1.namespacedMetadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels:
      {{- include "superpod.v1.selector" . | nindent 6 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      {{- include "superpod.v1.podMetadata" . | nindent 6 }}
    spec:
      {{- include "superpod.v1.podSpec" . | nindent 6 }}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532}
      containers:
        - ports:
            - {name: http, containerPort: {{ int .Values.port }}}
          {{- with $webhook }}
            - {name: https, containerPort: {{ .port }}}
          {{- include "superpod.v1.webhookContainer" . | nindent 10 }}
          {{- end }}
          {{- include "superpod.v1.image" (list . .Values.images.matrixcontroller) | nindent 10 }}
          {{- include "superpod.v1.container" (list . "controller") | nindent 10 }}
          {{- include "superpod.v1.containerSecurity" list | nindent 10 }}
          env:
            {{- with $HYPERNODE_ENABLED }}
            - {{ dict "name" "HYPERNODE_ENABLED" "value" . | toJson }}
            {{- end }}
            - {name: LEADER_ELECT, value: "true"}
            {{- if .Values.capacityMetrics }}
            - {name: CAPACITY_METRICS, value: "true"}
            {{- end }}
            - {{ dict "name" "SCHEDULER_CONFIG" "value" (include "matrixcontroller.schedulerConfig" .) | toJson }}
            {{- range $name, $value := $variables }}
            - {{ dict "name" $name "value" $value | toJson }}
            {{- end }}
            {{- with $webhook }}
            {{- include "superpod.v1.webhookVariables" . | nindent 12 }}
            {{- end }}
            {{- range .Values.extraEnv }}
            {{- if eq .name "HYPERNODE_ENABLED" }}
            {{- fail "extraEnv: set HYPERNODE_ENABLED with the value hypernodeEnabled" }}
            {{- else if eq .name "SCHEDULER_CONFIG" }}
            {{- fail "extraEnv: set SCHEDULER_CONFIG with the value schedulerConfig, which also grants the permission" }}
            {{- else if hasKey $variables .name }}
            {{- fail (printf "extraEnv: %s is also set by the value %s" .name (lower .name | camelcase | untitle)) }}
            {{- end }}
            - {{ toJson . }}
            {{- end }}
      {{- with $webhook }}
      {{- include "superpod.v1.webhookVolumes" . | nindent 6 }}
      {{- end }}
{{- include "superpod.v1.disruptionBudget" . }}
