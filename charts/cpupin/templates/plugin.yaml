{{- define "cpupin.plugin" -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "superpod.v1.namespacedMetadata" . | nindent 2 }}
spec:
  updateStrategy:
    # Never two on a node: they would share one socket.
    rollingUpdate: {maxSurge: 0, maxUnavailable: {{ toJson .Values.maxUnavailable }}}
  selector:
    matchLabels:
      {{- include "superpod.v1.selector" . | nindent 6 }}
  template:
    metadata:
      {{- include "superpod.v1.podMetadata" . | nindent 6 }}
    spec:
      {{- include "superpod.v1.podSpec" . | nindent 6 }}
      # The kubelet's sockets belong to root.
      securityContext: {runAsUser: 0, runAsGroup: 0}
      containers:
        - ports:
            - {name: http, containerPort: {{ int .Values.port }}}
          {{- include "cpupin.container" . | nindent 10 }}
          env:
            - {name: POLICY, value: {{ toJson .Values.policy }}}
            - {name: PER_SOCKET, value: {{ .Values.perSocket | quote }}}
            {{- if .Values.sysfs }}
            - {name: SYSFS, value: /host/sys}
            {{- end }}
            {{- if .Values.policyConfigMap }}
            - {name: PYTHONPATH, value: /policy/policy.whl}
            {{- end }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          volumeMounts:
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: cpu-manager, mountPath: /var/lib/kubelet/cpu_manager_state, readOnly: true}
            {{- if .Values.sysfs }}
            - {name: sysfs, mountPath: /host/sys, readOnly: true}
            {{- end }}
            {{- if .Values.policyConfigMap }}
            - {name: policy, mountPath: /policy/policy.whl, subPath: policy.whl, readOnly: true}
            {{- end }}
      # Not the kubelet's whole folder, which holds every pod's secrets.
      volumes:
        - name: device-plugins
          hostPath: {path: {{ toJson .Values.devicePluginDirectory }}, type: Directory}
        - name: pod-resources
          hostPath: {path: {{ printf "%s/pod-resources" .Values.kubeletDirectory | clean | toJson }}, type: Directory}
        - name: cpu-manager
          hostPath: {path: {{ printf "%s/cpu_manager_state" .Values.kubeletDirectory | clean | toJson }}, type: File}
        {{- with .Values.sysfs }}
        - name: sysfs
          hostPath: {path: {{ toJson . }}, type: Directory}
        {{- end }}
        {{- with .Values.policyConfigMap }}
        - name: policy
          configMap:
            name: {{ toJson . }}
            items: [{key: policy.whl, path: policy.whl}]
        {{- end }}
{{- end }}
{{- include "cpupin.part" (list . "plugin" "cpupin.plugin") }}
