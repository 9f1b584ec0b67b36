{{ include "superpod.superpodexporter.monitoring" . }}
