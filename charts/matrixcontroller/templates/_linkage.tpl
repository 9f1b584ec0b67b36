{{/*
Takes the root and the chart's default. Gives JSON: `setting`, which is HYPERNODE_ENABLED's `value`
or `valueFrom`, and `memo`, which the Deployment keeps for the next upgrade.

Off deletes the HyperNodes, so only a deliberate change may cause it. Until Helm is given a value,
the variable is not in the manifest, and no upgrade or rollback touches it. From then on it must
stay there, and has the cluster's own setting unless the value changes. With no Deployment,
HyperNodes of ours mean "on".
*/}}
{{- define "superpod.matrixcontroller.linkage" -}}
{{- $root := index . 0 }}
{{- $value := $root.Values.hypernodeEnabled }}
{{- $asked := kindIs "bool" $value | ternary (toString $value) (eq (index . 1) "true" | ternary "true" "") }}
{{- $live := lookup "apps/v1" "Deployment" $root.Release.Namespace (include "superpod.matrixcontroller.name" $root) }}
{{- $before := dig "metadata" "annotations" "matrix.openfuyao.cn/chart-hypernode-enabled" "" $live }}
{{- $setting := dict }}
{{- if and $asked (ne $asked $before) }}
  {{- $setting = dict "value" $asked }}
{{- else if $before }}
  {{- $setting = dict "value" "false" }}
  {{- range $live.spec.template.spec.containers }}
    {{- if eq .name "controller" }}
      {{- range .env }}
        {{- if eq .name "HYPERNODE_ENABLED" }}{{ $setting = omit . "name" }}{{ end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- else if and (not $live) ($root.Capabilities.APIVersions.Has "topology.volcano.sh/v1alpha1/HyperNode") }}
  {{- range (lookup "topology.volcano.sh/v1alpha1" "HyperNode" "" "").items }}
    {{- if eq (dig "metadata" "labels" "app.kubernetes.io/managed-by" "" .) "matrixcontroller" }}
      {{- $setting = dict "value" "true" }}
    {{- end }}
  {{- end }}
{{- end }}
{{- dict "setting" $setting "memo" ($asked | default (empty $setting | ternary "" "kept")) | toJson }}
{{- end }}
