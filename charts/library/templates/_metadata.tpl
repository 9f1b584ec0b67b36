{{/*
These templates give the names and labels of a chart's objects. They read three annotations of its
Chart.yaml, because an alias replaces .Chart.Name:

  superpod/chart-name   The chart's own name.
  superpod/object-name  The name of its objects. A chart with several workloads adds .Part to it.
  superpod/app-label    If this is set, the selector also has that name as the label `app`.
*/}}

{{/*
Gives the end of each object's name, so that a chart can be a dependency twice. It is empty unless a
parent has given an alias to the chart, or to the umbrella chart above it. An alias that is no legal
end of a name is told apart by a hash.
*/}}
{{- define "superpod.v1.suffix" -}}
{{- $alias := .Chart.Name }}
{{- $own := index .Chart.Annotations "superpod/chart-name" }}
{{- if .Values.inUmbrella }}
  {{- /* The path ends in UMBRELLA/charts/CHART/templates. */}}
  {{- $alias = .Template.BasePath | dir | dir | dir | base }}
  {{- $own = "superpod" }}
{{- end }}
{{- if eq $alias $own }}
{{- else if regexMatch "^[-a-z0-9]{0,23}[a-z0-9]$" $alias -}}
-{{ $alias }}
{{- else -}}
-{{ lower $alias | replace "_" "-" | trunc 15 }}-{{ sha256sum $alias | trunc 8 }}
{{- end }}
{{- end }}

{{- define "superpod.v1.baseName" -}}
{{ index .Chart.Annotations "superpod/object-name" }}{{ with .Part }}-{{ . }}{{ end }}
{{- end }}

{{- define "superpod.v1.name" -}}
{{ include "superpod.v1.baseName" . }}{{ include "superpod.v1.suffix" . }}
{{- end }}

{{- define "superpod.v1.selector" -}}
{{- if index .Chart.Annotations "superpod/app-label" -}}
app: {{ include "superpod.v1.baseName" . }}
{{ end -}}
app.kubernetes.io/name: {{ index .Chart.Annotations "superpod/chart-name" }}{{ include "superpod.v1.suffix" . }}
{{- end }}

{{- define "superpod.v1.labels" -}}
{{ include "superpod.v1.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/part-of: superpod
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Gives metadata, from a list of the root and a name. A hook's scope has the .Annotations of its objects. */}}
{{- define "superpod.v1.metadataNamed" -}}
{{- $root := index . 0 -}}
name: {{ index . 1 }}
labels:
  {{- include "superpod.v1.labels" $root | nindent 2 }}
{{- with $root.Annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "superpod.v1.metadata" -}}
{{ include "superpod.v1.metadataNamed" (list . (include "superpod.v1.name" .)) }}
{{- end }}

{{- define "superpod.v1.namespacedMetadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "superpod.v1.metadata" . }}
{{- end }}
