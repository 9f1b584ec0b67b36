{{ include "superpod.matrixagent.nodeDaemon" . }}
  template:
    metadata:
      {{- include "superpod.matrixagent.podMetadata" . | nindent 6 }}
    spec:
      {{- include "superpod.matrixagent.pod" . | nindent 6 }}
      {{- include "superpod.matrixagent.ubsePod" . | nindent 6 }}
      containers:
        - ports:
            - {name: http, containerPort: {{ int .Values.port }}}
          {{- include "superpod.matrixagent.image" (list . .Values.images.matrixagent) | nindent 10 }}
          {{- include "superpod.matrixagent.container" (list . "agent") | nindent 10 }}
          {{- include "superpod.matrixagent.ubseContainer" . | nindent 10 }}
