{{- /* After `helm uninstall`, a Job runs `superpod release`. Helm then deletes these objects, also if it fails. */}}
{{- $annotations := dict
  "helm.sh/hook" "post-delete"
  "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed"
}}
{{- $hook := set (omit . "Values") "Values" (deepCopy .Values) }}
{{- $_ := set $hook "Part" "release" }}
{{- $_ := set $hook "Annotations" $annotations }}
{{ include "superpod.v1.serviceAccount" $hook }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [matrix.openfuyao.cn], resources: [superpods], verbs: [list]}
  - {apiGroups: [matrix.openfuyao.cn], resources: [superpods/status], verbs: [patch]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [superpod-controller]
    verbs: [get, list]
{{- if include "matrixcontroller.hasPolicies" . }}
---
{{ include "matrixcontroller.nodePolicy" $hook }}
{{- end }}
---
{{- /*
The pod tolerates every NoSchedule taint, and whatever the controller tolerates. It must not tolerate the
NoExecute taints of a dead node, which is empty and would therefore be the scheduler's first choice.
The API server adds those two tolerations to a pod that has none for their keys, so it gets two that
match nothing.
*/}}
{{- $tolerations := append (.Values.tolerations | default list) (dict "operator" "Exists" "effect" "NoSchedule") }}
{{- range list "node.kubernetes.io/not-ready" "node.kubernetes.io/unreachable" }}
  {{- $tolerations = append $tolerations (dict "key" . "value" "never" "effect" "NoExecute") }}
{{- end }}
{{- $_ := set $hook.Values "tolerations" $tolerations }}
{{- $_ := set $annotations "helm.sh/hook-weight" "1" }}
{{- $_ := set $annotations "helm.sh/hook-output-log-policy" "hook-succeeded,hook-failed" }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "superpod.v1.namespacedMetadata" $hook | nindent 2 }}
spec:
  backoffLimit: 2
  # It ends before the five minutes for which Helm waits.
  activeDeadlineSeconds: 270
  template:
    metadata:
      {{- include "superpod.v1.podMetadata" $hook | nindent 6 }}
    spec:
      {{- include "superpod.v1.podSpec" $hook | nindent 6 }}
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532}
      containers:
        - name: release
          args: [release, --yield-to-leader]
          {{- include "superpod.v1.image" (list . .Values.images.matrixcontroller) | nindent 10 }}
          {{- include "superpod.v1.containerSecurity" list | nindent 10 }}
          env: {{ toJson (.Values.extraEnv | default list) }}
          resources: {{ toJson (.Values.resources | default dict) }}
          terminationMessagePolicy: FallbackToLogsOnError
