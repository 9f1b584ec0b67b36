{{/* Gives the name of the webhook's Service and configuration, which also starts that of its Secret. */}}
{{- define "cpupin.service" -}}
superpod-cpupin{{ include "superpod.v1.suffix" . }}
{{- end }}

{{/*
Gives the objects of one part, from a list of the root, the part's name and its template. The library's
templates then see that part's values as the chart's.
*/}}
{{- define "cpupin.part" -}}
{{- $root := index . 0 }}
{{- $part := index . 1 }}
{{- $values := merge (deepCopy (get $root.Values $part)) (omit $root.Values "plugin" "webhook") }}
{{- $scope := dict "Part" $part "Values" $values "Release" $root.Release "Chart" $root.Chart "Files" $root.Files -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "superpod.v1.namespacedMetadata" $scope | nindent 2 }}
# The plugin does not talk to the API server.
automountServiceAccountToken: {{ eq $part "webhook" }}
---
{{ include (index . 2) $scope }}
---
{{- /* The shared monitor labels the series with their node only where it finds this key. */}}
{{- if eq $part "plugin" }}{{ $_ := set $values "ubse" dict }}{{ end }}
{{ include "superpod.v1.monitoring" $scope }}
{{- end }}

{{- define "cpupin.container" -}}
command: [superpod, cpupin]
{{ include "superpod.v1.image" (list . .Values.image) }}
{{ include "superpod.v1.container" (list . .Part) }}
{{ include "superpod.v1.containerSecurity" list }}
{{- end }}
