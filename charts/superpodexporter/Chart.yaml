apiVersion: v2
name: superpod-exporter
description: Serves each SuperPod node's memory-borrowing and URMA metrics
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
# The folder charts/ links to it, so there is nothing to fetch.
dependencies:
  - {name: superpod-library, version: 0.1.0}
# The library's _metadata.tpl explains these.
annotations:
  superpod/chart-name: superpod-exporter
  superpod/object-name: superpod-exporter
