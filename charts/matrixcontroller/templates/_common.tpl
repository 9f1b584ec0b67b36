{{/*
Copied into each chart by tools/charts.py, with the chart's folder in each template's name: all the
charts under one parent share those names. The templates `name` and `selector` are in _names.tpl.
*/}}

{{/*
Takes the root and the chart's own name. Gives the end of each object's name, which is empty unless a
parent has given an alias to the chart, or to the umbrella chart above it. An alias that is no legal
end of a name is told apart by a hash.
*/}}
{{- define "superpod.matrixcontroller.suffix" -}}
{{- $root := index . 0 }}
{{- $alias := $root.Chart.Name }}
{{- $own := index . 1 }}
{{- if $root.Values.inUmbrella }}
  {{- /* The path ends in UMBRELLA/charts/CHART/templates. */}}
  {{- $alias = $root.Template.BasePath | dir | dir | dir | base }}
  {{- $own = "superpod" }}
{{- end }}
{{- if eq $alias $own }}
{{- else if regexMatch "^[-a-z0-9]{0,23}[a-z0-9]$" $alias -}}
-{{ $alias }}
{{- else -}}
-{{ lower $alias | replace "_" "-" | trunc 15 }}-{{ sha256sum $alias | trunc 8 }}
{{- end }}
{{- end }}

{{- define "superpod.matrixcontroller.metadata" -}}
name: {{ include "superpod.matrixcontroller.name" . }}
labels:
  {{- include "superpod.matrixcontroller.labels" . | nindent 2 }}
{{- end }}

{{- define "superpod.matrixcontroller.namespaced" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "superpod.matrixcontroller.metadata" . }}
{{- end }}

{{- define "superpod.matrixcontroller.labels" -}}
{{- if and .Chart.IsRoot (eq (toString .Values.enabled) "false") }}
{{- fail "enabled=false only leaves this chart out of a parent chart, and it has none" }}
{{- end -}}
{{ include "superpod.matrixcontroller.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/part-of: superpod
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/*
Takes the root and the image values. global.superpod.image fills in those that have their defaults.
With --set, a tag of digits arrives as an integer.
*/}}
{{- define "superpod.matrixcontroller.image" -}}
{{- $root := index . 0 }}
{{- $image := deepCopy (index . 1) }}
{{- $defaults := dict "repository" "localhost/superpod" "tag" "" "pullPolicy" "IfNotPresent" }}
{{- range $key, $shared := (($root.Values.global).superpod).image }}
  {{- $own := get $image $key }}
  {{- if or (kindIs "invalid" $own) (eq (toString $own) (get $defaults $key)) }}
    {{- $_ := set $image $key $shared }}
  {{- end }}
{{- end }}
{{- $tag := $image.tag }}
{{- if kindIs "float64" $tag }}{{ fail "put the image tag in quotes: YAML has read it as a number" }}{{ end }}
{{- $tag = kindIs "invalid" $tag | ternary "" (toString $tag) | default $root.Chart.AppVersion -}}
image: {{ printf "%s:%s" $image.repository $tag | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{- define "superpod.matrixcontroller.podMetadata" -}}
labels:
  {{- merge (include "superpod.matrixcontroller.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 2 }}
{{- with .Values.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "superpod.matrixcontroller.pod" -}}
serviceAccountName: {{ include "superpod.matrixcontroller.name" . }}
enableServiceLinks: false
{{- with .Values.imagePullSecrets | default ((.Values.global).superpod).imagePullSecrets }}
imagePullSecrets:
{{ toYaml . }}
{{- end }}
{{- range $key := list "priorityClassName" "nodeSelector" "affinity" "tolerations" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the root and the command. */}}
{{- define "superpod.matrixcontroller.container" -}}
{{- $values := (index . 0).Values -}}
name: {{ index . 1 }}
args:
  - {{ index . 1 }}
  - --listen=:{{ int $values.port }}
  {{- range $values.extraArgs }}
  - {{ toJson . }}
  {{- end }}
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 20
  timeoutSeconds: 10
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 5
  timeoutSeconds: 5
terminationMessagePolicy: FallbackToLogsOnError
resources: {{ toJson ($values.resources | default dict) }}
{{- end }}

{{/* Takes a list of the capabilities to add. */}}
{{- define "superpod.matrixcontroller.confined" -}}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  seccompProfile: {type: RuntimeDefault}
  capabilities:
    drop: [ALL]
    {{- with . }}
    add: {{ toJson . }}
    {{- end }}
{{- end }}

{{/* The service account, and its ClusterRole up to the rules. */}}
{{- define "superpod.matrixcontroller.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "superpod.matrixcontroller.namespaced" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "superpod.matrixcontroller.metadata" . | nindent 2 }}
{{ include "superpod.matrixcontroller.grant" (list . "ClusterRole" (include "superpod.matrixcontroller.name" .)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "superpod.matrixcontroller.metadata" . | nindent 2 }}
{{- end }}

{{/* Takes the root, and the kind and name of the role. */}}
{{- define "superpod.matrixcontroller.grant" -}}
{{- $root := index . 0 -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ index . 2 }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "superpod.matrixcontroller.name" $root }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end }}

{{/* Takes the root, and the further labels by which an operator finds the object. */}}
{{- define "superpod.matrixcontroller.discovered" -}}
{{- $root := index . 0 -}}
name: {{ include "superpod.matrixcontroller.name" $root }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- merge (include "superpod.matrixcontroller.labels" $root | fromYaml) (index . 1 | default dict) | toYaml | nindent 2 }}
{{- end }}

{{/* A pod that is not ready is scraped too: its metrics say why. */}}
{{- define "superpod.matrixcontroller.monitoring" -}}
{{- if .Values.serviceMonitor.enabled -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "superpod.matrixcontroller.namespaced" . | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "superpod.matrixcontroller.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ int .Values.port }}, targetPort: http}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "superpod.matrixcontroller.discovered" (list . .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "superpod.matrixcontroller.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval | quote }}
      honorLabels: true
      {{- if hasKey .Values "ubse" }}
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
      {{- end }}
{{- end }}
{{- if (.Values.prometheusRule).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "superpod.matrixcontroller.discovered" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- .Files.Get "files/rules.yaml" | nindent 2 }}
{{- end }}
{{- if (.Values.grafanaDashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "superpod.matrixcontroller.discovered" (list . .Values.grafanaDashboard.labels) | nindent 2 }}
data:
  superpod.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- end }}
