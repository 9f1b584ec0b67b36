{{ include "superpod.v1.monitoring" . }}
