{{- include "superpod.v1.checkValues" (list . "hypernodeEnabled" "capacityMetrics" "quarantine") }}
