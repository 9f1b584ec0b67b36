{{- if include "matrixcontroller.hasPolicies" . }}
{{ include "matrixcontroller.nodePolicy" . }}
---
{{ include "superpod.v1.leasePolicy" (dict
  "root" .
  "leases" (list "superpod-controller")
  "resource" "superpods"
  "message" "the Lease superpod-controller is only for those who may update SuperPods"
) }}
{{- end }}
