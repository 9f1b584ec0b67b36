{{ include "superpod.elastic.monitoring" . }}
