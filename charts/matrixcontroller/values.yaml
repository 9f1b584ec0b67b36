images:
  matrixcontroller:
    repository: localhost/superpod
    # Empty for the chart's appVersion. A digest may follow: 1.0.0@sha256:...
    tag: ""
    pullPolicy: IfNotPresent
imagePullSecrets: []

# HYPERNODE_ENABLED: keep a Volcano HyperNode for each SuperPod. false deletes the ones that we made.
# null follows the last choice, which the controller stores in the cluster, and is off at first.
hypernodeEnabled: null

# Serve superpod_free_nodes. The controller then watches all Pods, also without HyperNodes.
capacityMetrics: false

# Lets the controller change nothing on a Node but its own label, taint and condition, and keeps its
# Lease, in every namespace, for those who may update SuperPods.
admissionPolicy:
  enabled: true

# One writes, under a Lease. The others stand by with warm caches.
replicas: 2

# Flags and variables of `superpod controller`, such as --debounce=2s.
extraArgs: []
extraEnv: []

# Of /metrics and the probes, on the pod's address.
port: 9104
# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
# The alerts in files/rules.yaml.
prometheusRule:
  enabled: false
  labels: {}

resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}
priorityClassName: system-cluster-critical
nodeSelector: {kubernetes.io/os: linux}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {app: kube-matrix-controller}
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
podLabels: {}
podAnnotations: {}
