{{/* These templates read the values that `helm upgrade --reuse-values` may leave out. */}}

{{/* Gives "true" unless the admission policies are turned off. */}}
{{- define "matrixcontroller.hasPolicies" -}}
{{- if ne (toString (.Values.admissionPolicy).enabled) "false" }}true{{ end }}
{{- end }}

{{/*
Gives the library's dict for a webhook as JSON, without its root. It is empty if the webhook is off.
The Service cannot have the Deployment's name, which the headless Service for Prometheus has.
*/}}
{{- define "matrixcontroller.webhook" -}}
{{- $values := .Values.webhook | default dict }}
{{- $webhook := dict }}
{{- if ne (toString $values.enabled) "false" }}
  {{- $port := $values.securePort | default 8443 | int }}
  {{- if eq $port (int .Values.port) }}{{ fail "port and webhook.securePort must differ" }}{{ end }}
  {{- $service := printf "%s-webhook%s" (include "superpod.v1.baseName" .) (include "superpod.v1.suffix" .) }}
  {{- $webhook = dict "service" $service "port" $port "certificate" ($values.certificate | default dict) }}
{{- end }}
{{- toJson $webhook }}
{{- end }}

{{/* Gives the variables of the values for tiers and quarantine that are set, as JSON. */}}
{{- define "matrixcontroller.variables" -}}
{{- $variables := dict }}
{{- range $key := list "quarantine" "quarantineDelay" "releaseDelay" "quarantineMax" }}
  {{- $value := index $.Values $key }}
  {{- /* YAML reads a bare on or off as a boolean, and a whole number as a float. */}}
  {{- if kindIs "bool" $value }}{{ $value = ternary "on" "off" $value }}{{ end }}
  {{- if kindIs "float64" $value }}{{ $value = int $value }}{{ end }}
  {{- if not (kindIs "invalid" $value) }}
    {{- $_ := set $variables (snakecase $key | upper) (toString $value) }}
  {{- end }}
{{- end }}
{{- with .Values.tierLabels }}
  {{- $_ := set $variables "TIER_LABELS" (join "," .) }}
  {{- /* A name is followed by its sign and a label is preceded by it, so the two kinds never meet. */}}
  {{- $words := concat (regexFindAll "[^ ,=]+=" (join "," .) -1) (regexFindAll "=[^ ,=]+" (join "," .) -1) }}
  {{- if ne (len $words) (len (uniq $words)) }}{{ fail "tierLabels: a name or a label is given twice" }}{{ end }}
{{- end }}
{{- toJson $variables }}
{{- end }}

{{/* Gives the ConfigMap of Volcano's scheduler, as NAMESPACE/NAME. */}}
{{- define "matrixcontroller.schedulerConfig" -}}
{{- .Values.schedulerConfig | default "volcano-system/volcano-scheduler-configmap" }}
{{- end }}
