{{/*
Gives the objects for the Prometheus Operator and Grafana that the values ask for. A pod that is not
ready is scraped too, because its metrics say why.
*/}}
{{- define "superpod.v1.monitoring" -}}
{{- if .Values.serviceMonitor.enabled -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "superpod.v1.namespacedMetadata" . | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "superpod.v1.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ int .Values.port }}, targetPort: http}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "superpod.v1.monitoringMetadata" (list . .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "superpod.v1.selector" . | nindent 6 }}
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
  {{- include "superpod.v1.monitoringMetadata" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- .Files.Get "files/rules.yaml" | nindent 2 }}
{{- end }}
{{- if (.Values.grafanaDashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "superpod.v1.monitoringMetadata" (list . .Values.grafanaDashboard.labels) | nindent 2 }}
data:
  superpod.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- end }}

{{/* Gives metadata, from a list of the root and the labels by which an operator finds the object. */}}
{{- define "superpod.v1.monitoringMetadata" -}}
{{- $root := index . 0 -}}
name: {{ include "superpod.v1.name" $root }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- merge (include "superpod.v1.labels" $root | fromYaml) (index . 1 | default dict) | toYaml | nindent 2 }}
{{- end }}
