{{/* These templates serve the charts whose pods read UBS Engine. */}}

{{/* Gives a DaemonSet up to its pod template, which the caller adds. */}}
{{- define "superpod.v1.daemonSet" -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "superpod.v1.namespacedMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "superpod.v1.selector" . | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: {{ toJson .Values.maxUnavailable }}}
{{- end }}

{{- define "superpod.v1.ubsePod" -}}
{{- $ubse := .Values.ubse -}}
securityContext:
  runAsUser: {{ int $ubse.userId }}
  runAsNonRoot: {{ ne (int $ubse.userId) 0 }}
  {{- with $ubse.groupId }}
  supplementalGroups: [{{ int . }}]
  {{- end }}
volumes:
  # The folder, since UBS Engine replaces its socket at each start.
  - name: ubse
    hostPath: {path: {{ toJson $ubse.directory }}, type: DirectoryOrCreate}
{{- end }}

{{/* Root does not own the socket. It needs the capability, unless it is given the socket's group. */}}
{{- define "superpod.v1.ubseContainer" -}}
{{- $ubse := .Values.ubse -}}
{{ include "superpod.v1.containerSecurity" (or $ubse.userId $ubse.groupId | empty | ternary (list "DAC_OVERRIDE") list) }}
volumeMounts:
  - {name: ubse, mountPath: /run/ubse, readOnly: true}
env:
  - name: NODE_NAME
    valueFrom:
      fieldRef: {fieldPath: spec.nodeName}
  {{- with .Values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
