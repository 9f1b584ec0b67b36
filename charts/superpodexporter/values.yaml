image:
  repository: localhost/superpod
  # Empty for the chart's appVersion. A digest may follow: 1.0.0@sha256:...
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

ubse:
  # The host's folder that holds ubse.sock.
  directory: /run/ubse
  # 0, or the host's `ubse` user. UBS Engine looks the number up among the host's users.
  userId: 0
  # The host's `ubse` group. With either id set, the pod needs no CAP_DAC_OVERRIDE.
  groupId: null

# Flags and variables of `superpod exporter`, such as --ubse-timeout=2s.
extraArgs: []
extraEnv: []

# On the pod's address, and as a host port on the node's.
port: 9102
# For network plugins that have no host ports.
hostNetwork: false
# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
# The alerts in files/rules.yaml.
prometheusRule:
  enabled: false
  labels: {}
# files/dashboard.json in a ConfigMap, for Grafana's sidecar.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

resources:
  requests: {cpu: 10m, memory: 64Mi}
  limits: {memory: 128Mi}
maxUnavailable: 10%
priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux}
# Run only on nodes that have your label unifiedbus.com/superpod, or the controller's label
# matrix.openfuyao.cn/superpod. On others, superpod_name is "unknown".
labelledNodesOnly: true
affinity: {}
tolerations:
  - operator: Exists
podLabels: {}
podAnnotations: {}
