{{- $scope := set (omit . "Values") "Values" (deepCopy .Values) }}
{{- if .Values.labelledNodesOnly }}
  {{- $key := "requiredDuringSchedulingIgnoredDuringExecution" }}
  {{- $affinity := .Values.affinity | default dict }}
  {{- /* A node must match all of one term, so each of the user's terms is repeated for each label. */}}
  {{- $terms := list }}
  {{- range $term := dig "nodeAffinity" $key "nodeSelectorTerms" list $affinity | default (list dict) }}
    {{- range list "unifiedbus.com/superpod" "matrix.openfuyao.cn/superpod" }}
      {{- $expressions := append ($term.matchExpressions | default list) (dict "key" . "operator" "Exists") }}
      {{- $terms = append $terms (set (deepCopy $term) "matchExpressions" $expressions) }}
    {{- end }}
  {{- end }}
  {{- $required := dict "nodeAffinity" (dict $key (dict "nodeSelectorTerms" $terms)) }}
  {{- $_ := set $scope.Values "affinity" (merge $required $affinity) }}
{{- end }}
{{ include "superpod.v1.daemonSet" . }}
  template:
    metadata:
      {{- include "superpod.v1.podMetadata" . | nindent 6 }}
    spec:
      {{- include "superpod.v1.podSpec" $scope | nindent 6 }}
      {{- include "superpod.v1.ubsePod" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      containers:
        - ports:
            - {name: http, containerPort: {{ int .Values.port }}, hostPort: {{ int .Values.port }}}
          {{- include "superpod.v1.image" (list . .Values.image) | nindent 10 }}
          {{- include "superpod.v1.container" (list . "exporter") | nindent 10 }}
          {{- include "superpod.v1.ubseContainer" . | nindent 10 }}
