apiVersion: v2
name: cpupin
description: Pins the CPUs of KubeVirt guests by a policy, through a device plugin and a webhook
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
# The folder charts/ links to it, so there is nothing to fetch.
dependencies:
  - {name: superpod-library, version: 0.1.0}
# The library's _metadata.tpl explains these.
annotations:
  superpod/chart-name: cpupin
  superpod/object-name: superpod-cpupin
  superpod/app-label: "true"
