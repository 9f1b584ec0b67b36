apiVersion: v2
name: matrixagent
description: Reports each node's UB topology, memory and URMA health as a MatrixMetric
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
# The folder charts/ links to it, so there is nothing to fetch.
dependencies:
  - {name: superpod-library, version: 0.1.0}
# The library's _metadata.tpl explains these.
annotations:
  superpod/chart-name: matrixagent
  superpod/object-name: kube-matrix-agent
  superpod/app-label: "true"
