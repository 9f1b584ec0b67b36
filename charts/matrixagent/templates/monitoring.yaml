{{ include "superpod.matrixagent.monitoring" . }}
