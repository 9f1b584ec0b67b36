{{/* What ends the name of each object, so that the chart can be a dependency twice. */}}
{{- define "superpod.elastic.alias" -}}
{{ include "superpod.elastic.suffix" (list . "superpod-elastic") }}
{{- end }}

{{- define "superpod.elastic.name" -}}
superpod-elastic{{ include "superpod.elastic.alias" . }}
{{- end }}

{{- define "superpod.elastic.selector" -}}
app.kubernetes.io/name: superpod-elastic{{ include "superpod.elastic.alias" . }}
{{- end }}
