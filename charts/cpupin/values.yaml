# Also the image of the sidecar in each pinned guest's pod.
image:
  repository: localhost/superpod
  # Empty for the chart's appVersion. A digest may follow: 1.0.0@sha256:...
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# pack, spread, single-numa, or the name of your own.
policy: pack
# A ConfigMap whose key policy.whl holds a pure-Python wheel with your own policies.
policyConfigMap: ""
# Advertise matrix.openfuyao.cn/cores-socket-N in place of matrix.openfuyao.cn/cores.
perSocket: false
# The hardware threads of each core of the nodes. With null, each guest core takes a whole host core.
threadsPerCore: null

# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

plugin:
  # The kubelet's --root-dir, which holds cpu_manager_state and pod-resources.
  kubeletDirectory: /var/lib/kubelet
  # The kubelet keeps this one here whatever its --root-dir is.
  devicePluginDirectory: /var/lib/kubelet/device-plugins
  # A host folder to read in place of the pod's own /sys.
  sysfs: ""
  # Flags and variables of `superpod cpupin plugin`, such as --interval=2s.
  extraArgs: []
  extraEnv: []
  # Of /metrics and the probes, on the pod's address.
  port: 9106
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 128Mi}
  maxUnavailable: 10%
  priorityClassName: system-node-critical
  # Leave out the nodes whose CPU Manager is on: the plugin refuses to run there.
  nodeSelector: {kubernetes.io/os: linux}
  affinity: {}
  tolerations:
    - operator: Exists
  podLabels: {}
  podAnnotations: {}

webhook:
  # While none answers, no pinned guest can start.
  replicas: 2
  # Where the API server calls the pods.
  securePort: 8443
  certificate:
    # A kubernetes.io/tls Secret for superpod-cpupin.NAMESPACE.svc. Without it, the webhook makes
    # and renews its own certificate.
    existingSecret: ""
    # Its issuer's certificate, as PEM and not in base64. Or let a tool fill it in, by an annotation.
    caBundle: ""
    # Of the MutatingWebhookConfiguration, such as cert-manager.io/inject-ca-from.
    annotations: {}
  # Flags and variables of `superpod cpupin webhook`.
  extraArgs: []
  extraEnv: []
  # Of /metrics and the probes, on the pod's address.
  port: 9107
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 256Mi}
  priorityClassName: system-cluster-critical
  nodeSelector: {kubernetes.io/os: linux}
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels: {app: superpod-cpupin-webhook}
  # The chart adds one for the quarantine taint.
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  podLabels: {}
  podAnnotations: {}
