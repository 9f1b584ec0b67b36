{{/* What ends the name of each object, so that the chart can be a dependency twice. */}}
{{- define "superpod.matrixagent.alias" -}}
{{ include "superpod.matrixagent.suffix" (list . "matrixagent") }}
{{- end }}

{{- define "superpod.matrixagent.name" -}}
kube-matrix-agent{{ include "superpod.matrixagent.alias" . }}
{{- end }}

{{- define "superpod.matrixagent.selector" -}}
app: kube-matrix-agent
app.kubernetes.io/name: matrixagent{{ include "superpod.matrixagent.alias" . }}
{{- end }}
