{{/*
Refuses values that would do nothing. It takes a list of the root and the names of the chart's own
top-level booleans.

values.schema.json lets unknown top-level booleans through, because a parent may choose any name for
its `condition`, and a schema cannot tell whether there is a parent. They are refused here if there
is none, if it is our umbrella chart, or if the name starts like that of one of the chart's own.
*/}}
{{- define "superpod.v1.checkValues" -}}
{{- $root := first . }}
{{- $own := rest . }}
{{- if and $root.Chart.IsRoot (eq (toString $root.Values.enabled) "false") }}
  {{- fail "enabled=false only leaves this chart out of a parent chart, and it has none" }}
{{- end }}
{{- range $key, $value := omit $root.Values "enabled" "inUmbrella" }}
  {{- if and (kindIs "bool" $value) (not (has $key $own)) }}
    {{- $refusal := printf "the chart %s has no value %s" $root.Chart.Name $key }}
    {{- $start := regexReplaceAll "[-_]" (lower $key) "" | trunc 5 }}
    {{- range $own }}
      {{- if eq $start (lower . | trunc 5) }}{{ fail (printf "%s; did you mean %s?" $refusal .) }}{{ end }}
    {{- end }}
    {{- if or $root.Chart.IsRoot $root.Values.inUmbrella }}{{ fail $refusal }}{{ end }}
  {{- end }}
{{- end }}
{{- end }}
