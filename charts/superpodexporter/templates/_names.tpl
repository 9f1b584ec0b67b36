{{/* What ends the name of each object, so that the chart can be a dependency twice. */}}
{{- define "superpod.superpodexporter.alias" -}}
{{ include "superpod.superpodexporter.suffix" (list . "superpod-exporter") }}
{{- end }}

{{- define "superpod.superpodexporter.name" -}}
superpod-exporter{{ include "superpod.superpodexporter.alias" . }}
{{- end }}

{{- define "superpod.superpodexporter.selector" -}}
app.kubernetes.io/name: superpod-exporter{{ include "superpod.superpodexporter.alias" . }}
{{- end }}
