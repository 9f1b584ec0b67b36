apiVersion: v2
name: superpod-elastic
description: Shrinks a Volcano Job on a hardware fault, and restores it afterwards
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
# The folder charts/ links to it, so there is nothing to fetch.
dependencies:
  - {name: superpod-library, version: 0.1.0}
# The library's _metadata.tpl explains these.
annotations:
  superpod/chart-name: superpod-elastic
  superpod/object-name: superpod-elastic
