apiVersion: v2
name: superpod
description: The agent, the controller and the exporter for UB SuperPods, in one release
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
# The folder charts/ links to them, so there is nothing to fetch.
dependencies:
  - {name: matrixagent, version: 0.1.0, condition: matrixagent.enabled}
  - {name: matrixcontroller, version: 0.1.0, condition: matrixcontroller.enabled}
  - {name: superpod-exporter, version: 0.1.0, condition: superpod-exporter.enabled}
  - {name: superpod-library, version: 0.1.0}
