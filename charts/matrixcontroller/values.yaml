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

# TIER_LABELS: the tiers above the SuperPod, nearest first, each with the Node label that carries it.
# It is a list such as [rack=example.com/rack, zone=example.com/zone], or the same as one string with
# commas. none removes the tiers. null follows the last choice, which the controller stores in the
# cluster, and is none at first.
tierLabels: null

# QUARANTINE: taint nodes for faults of the fabric. It is auto, on, dry-run or off. auto is on while
# HyperNodes are kept, and off removes our taints. null follows the last choice, which the controller
# stores in the cluster, and is auto at first.
quarantine: null
# How long a fault must last before the taint. null is 30s.
quarantineDelay: null
# How long it must be gone before the taint goes. null is 2m.
releaseDelay: null
# The most nodes to taint, as a number or as a percentage of the Ready members. null is 25%.
quarantineMax: null

# Admission of PodGroups and Volcano Jobs, which repairs their topology constraints or warns about them.
webhook:
  enabled: true
  securePort: 8443
  # By default the controller makes a certificate, keeps it in a Secret and renews it.
  certificate:
    # A Secret of yours with tls.crt and tls.key, for kube-matrix-controller-webhook.NAMESPACE.svc.
    existingSecret: ""
    # The PEM text of its authority.
    caBundle: ""
    # Of the MutatingWebhookConfiguration, for a tool that sets the caBundle, such as cert-manager.
    annotations: {}

# The ConfigMap of Volcano's scheduler, as NAMESPACE/NAME. The controller reads it to warn about hard
# constraints that the scheduler would ignore for lack of a plugin.
schedulerConfig: volcano-system/volcano-scheduler-configmap

# Serve superpod_free_nodes. The controller then watches all Pods, also without HyperNodes.
capacityMetrics: false

# Lets the controller change nothing on a Node but its own label, taint and condition, and nothing
# in its webhook's configuration but the caBundle. Keeps its Lease, in every namespace, for those who
# may update SuperPods.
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
  requests: {cpu: 100m, memory: 160Mi}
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
# The chart adds one for the quarantine taint.
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
podLabels: {}
podAnnotations: {}
