{{/* What ends the name of each object, so that the chart can be a dependency twice. */}}
{{- define "superpod.matrixcontroller.alias" -}}
{{ include "superpod.matrixcontroller.suffix" (list . "matrixcontroller") }}
{{- end }}

{{- define "superpod.matrixcontroller.name" -}}
kube-matrix-controller{{ include "superpod.matrixcontroller.alias" . }}
{{- end }}

{{- define "superpod.matrixcontroller.selector" -}}
app: kube-matrix-controller
app.kubernetes.io/name: matrixcontroller{{ include "superpod.matrixcontroller.alias" . }}
{{- end }}
