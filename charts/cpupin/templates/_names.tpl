{{/* What ends the name of each object, so that the chart can be a dependency twice. */}}
{{- define "superpod.cpupin.alias" -}}
{{ include "superpod.cpupin.suffix" (list . "cpupin") }}
{{- end }}

{{- define "superpod.cpupin.name" -}}
superpod-cpupin-{{ .Part }}{{ include "superpod.cpupin.alias" . }}
{{- end }}

{{/* Of the webhook's Service and configuration. It also starts the name of its Secret. */}}
{{- define "superpod.cpupin.service" -}}
superpod-cpupin{{ include "superpod.cpupin.alias" . }}
{{- end }}

{{- define "superpod.cpupin.selector" -}}
app: superpod-cpupin-{{ .Part }}
app.kubernetes.io/name: cpupin{{ include "superpod.cpupin.alias" . }}
{{- end }}

{{/* Takes the root, a part's name and a template. The shared helpers then see that part's values as the chart's. */}}
{{- define "cpupin.part" -}}
{{- $root := index . 0 }}
{{- $part := index . 1 }}
{{- $values := merge (deepCopy (get $root.Values $part)) (omit $root.Values "plugin" "webhook") }}
{{- $scope := dict "Part" $part "Values" $values "Release" $root.Release "Chart" $root.Chart "Files" $root.Files -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "superpod.cpupin.namespaced" $scope | nindent 2 }}
# The plugin does not talk to the API server.
automountServiceAccountToken: {{ eq $part "webhook" }}
---
{{ include (index . 2) $scope }}
---
{{- /* The shared monitor labels the series with their node only where it finds this key. */}}
{{- if eq $part "plugin" }}{{ $_ := set $values "ubse" dict }}{{ end }}
{{ include "superpod.cpupin.monitoring" $scope }}
{{- end }}

{{- define "cpupin.container" -}}
command: [superpod, cpupin]
{{ include "superpod.cpupin.image" (list . .Values.image) }}
{{ include "superpod.cpupin.container" (list . .Part) }}
{{ include "superpod.cpupin.confined" list }}
{{- end }}
