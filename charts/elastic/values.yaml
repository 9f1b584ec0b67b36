image:
  repository: localhost/superpod
  # Empty for the chart's appVersion. A digest may follow: 1.0.0@sha256:...
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Report each decision as an Event, and change no Job.
dryRun: false
# A node is faulty once it has been NotReady, or without links, this long.
notReadyDelay: 60s
# An NPU fault that a restart may mend counts once it has lasted this long.
recoveryDelay: 150s
# A Job grows once the capacity for it has been steady this long.
scaleOutDelay: 5m
# The labels of the nodes that elastic Jobs may use, as for kubectl -l.
poolSelector: nodeDEnable=on
# The resources that are NPUs. Empty for Ascend's usual names.
npuResources: []
# What a Job owns passes to its replacement. The controller may do that for ConfigMaps, Secrets,
# Services, NetworkPolicies and volume claims, and for these, such as deployments.apps.
ownedResources: []

# One decides, under a Lease. The others stand by with warm caches.
replicas: 2

# Flags and variables of `superpod elastic`, such as --debounce=2s.
extraArgs: []
extraEnv: []

# Of /metrics and the probes, on the pod's address.
port: 9105
# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
# The alerts in files/rules.yaml.
prometheusRule:
  enabled: false
  labels: {}

# It keeps a little of every Node, running Pod and Volcano Job.
resources:
  requests: {cpu: 100m, memory: 192Mi}
  limits: {memory: 1Gi}
priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {app.kubernetes.io/name: superpod-elastic}
# The chart adds one for the quarantine taint.
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
podLabels: {}
podAnnotations: {}
