{{- define "cpupin.webhook" -}}
{{- $given := .Values.certificate }}
{{- $image := include "superpod.v1.image" (list . .Values.image) | fromYaml }}
{{- if eq (int .Values.port) (int .Values.securePort) }}
{{- fail "webhook.port and webhook.securePort must differ" }}
{{- end }}
{{- if and $given.existingSecret (not $given.caBundle) (not $given.annotations) }}
{{- fail "webhook.certificate.existingSecret needs caBundle, or annotations for a tool that sets it" }}
{{- else if and $given.caBundle (not $given.existingSecret) }}
{{- fail "webhook.certificate.caBundle needs existingSecret" }}
{{- else if and $given.caBundle (not (contains "-----BEGIN CERTIFICATE-----" $given.caBundle)) }}
{{- fail "webhook.certificate.caBundle must be the PEM text itself, not base64 or a path: use --set-file" }}
{{- else if not $given.existingSecret -}}
# The webhook fills it in. RBAC could not limit it to creating only this Secret.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "cpupin.service" . }}-certificate
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "superpod.v1.labels" . | nindent 4 }}
type: Opaque
{{- end }}
---
{{ include "cpupin.access" . }}
---
{{ include "cpupin.admission" . }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "cpupin.service" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "superpod.v1.labels" . | nindent 4 }}
spec:
  ports:
    - {name: https, port: 443, targetPort: https}
  selector:
    {{- include "superpod.v1.selector" . | nindent 4 }}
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
          # Calls still arrive until the Service has dropped this pod.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          env:
            - {name: HOOK_IMAGE, value: {{ toJson $image.image }}}
            - {name: HOOK_PULL_POLICY, value: {{ $image.imagePullPolicy }}}
            - {name: PER_SOCKET, value: {{ .Values.perSocket | quote }}}
            {{- with .Values.threadsPerCore }}
            - {name: THREADS_PER_CORE, value: {{ int . | quote }}}
            {{- end }}
            - {name: WEBHOOK_SERVICE, value: {{ include "cpupin.service" . }}}
            - {name: WEBHOOK_LISTEN, value: ":{{ int .Values.securePort }}"}
            {{- if $given.existingSecret }}
            - {name: TLS_CERT_FILE, value: /tls/tls.crt}
            - {name: TLS_KEY_FILE, value: /tls/tls.key}
            {{- end }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
      {{- with $given.existingSecret }}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: {{ toJson . }}
            defaultMode: 288
      {{- end }}
{{- include "superpod.v1.disruptionBudget" . }}
{{- end }}
{{- include "cpupin.part" (list . "webhook" "cpupin.webhook") }}
