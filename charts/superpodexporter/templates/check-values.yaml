{{- include "superpod.v1.checkValues" (list . "hostNetwork" "labelledNodesOnly") }}
