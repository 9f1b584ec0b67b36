{{ include "superpod.v1.daemonSet" . }}
  template:
    metadata:
      {{- include "superpod.v1.podMetadata" . | nindent 6 }}
    spec:
      {{- include "superpod.v1.podSpec" . | nindent 6 }}
      {{- include "superpod.v1.ubsePod" . | nindent 6 }}
      containers:
        - ports:
            - {name: http, containerPort: {{ int .Values.port }}}
          {{- include "superpod.v1.image" (list . .Values.images.matrixagent) | nindent 10 }}
          {{- include "superpod.v1.container" (list . "agent") | nindent 10 }}
          {{- include "superpod.v1.ubseContainer" . | nindent 10 }}
