{{/* These templates give the parts that our workloads have in common. */}}

{{/*
Gives a container's image and pull policy, from a list of the root and the image values.
global.superpod.image fills in those that have their defaults. With --set, a tag of digits arrives
as an integer.
*/}}
{{- define "superpod.v1.image" -}}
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

{{- define "superpod.v1.podMetadata" -}}
labels:
  {{- merge (include "superpod.v1.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 2 }}
{{- with .Values.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "superpod.v1.podSpec" -}}
serviceAccountName: {{ include "superpod.v1.name" . }}
enableServiceLinks: false
{{- with .Values.imagePullSecrets | default ((.Values.global).superpod).imagePullSecrets }}
imagePullSecrets:
{{ toYaml . }}
{{- end }}
{{- range $key := list "priorityClassName" "nodeSelector" "affinity" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- /* Our pods must run on a quarantined node, not least to see that its fault has ended. */}}
{{- $quarantine := dict "key" "matrix.openfuyao.cn/fabric-fault" "operator" "Exists" "effect" "NoSchedule" }}
tolerations:
{{ append (.Values.tolerations | default list) $quarantine | uniq | toYaml }}
{{- end }}

{{/* Gives a container's arguments, probes and resources, from a list of the root and the command. */}}
{{- define "superpod.v1.container" -}}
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

{{/* Gives a container's security context, from a list of the capabilities to add. */}}
{{- define "superpod.v1.containerSecurity" -}}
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

{{/* Gives a PodDisruptionBudget if the Deployment has several replicas. */}}
{{- define "superpod.v1.disruptionBudget" -}}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "superpod.v1.namespacedMetadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "superpod.v1.selector" . | nindent 6 }}
{{- end }}
{{- end }}
