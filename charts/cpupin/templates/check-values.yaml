{{- include "superpod.v1.checkValues" (list . "perSocket") }}
