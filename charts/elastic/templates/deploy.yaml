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
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532}
      containers:
        - ports:
            - {name: http, containerPort: {{ int .Values.port }}}
          {{- include "superpod.v1.image" (list . .Values.image) | nindent 10 }}
          {{- include "superpod.v1.container" (list . "elastic") | nindent 10 }}
          {{- include "superpod.v1.containerSecurity" list | nindent 10 }}
          env:
            - {name: LEADER_ELECT, value: "true"}
            - {name: DRY_RUN, value: {{ .Values.dryRun | default false | quote }}}
            - {name: NOT_READY_DELAY, value: {{ .Values.notReadyDelay | default "" | quote }}}
            - {name: RECOVERY_DELAY, value: {{ .Values.recoveryDelay | default "" | quote }}}
            - {name: SCALE_OUT_DELAY, value: {{ .Values.scaleOutDelay | default "" | quote }}}
            - {name: POOL_SELECTOR, value: {{ .Values.poolSelector | default "" | quote }}}
            - {name: NPU_RESOURCES, value: {{ join "," .Values.npuResources | quote }}}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
{{- include "superpod.v1.disruptionBudget" . }}
