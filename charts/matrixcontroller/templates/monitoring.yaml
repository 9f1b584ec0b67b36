{{ include "superpod.matrixcontroller.monitoring" . }}
