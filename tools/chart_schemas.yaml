# tools/charts.py writes each chart's values.schema.json from these properties.
parts:
  - &strings {type: object, additionalProperties: {type: string}}
  - &objects {type: array, items: {type: object}}
  - &flag {type: boolean}
  - &optional {type: object, properties: {enabled: *flag, labels: *strings}}
  - &image
    type: object
    required: [repository, pullPolicy]
    properties: &imageFields
      repository: {type: string, pattern: '^[^\s@]+$'}
      tag: {type: [string, integer, "null"], pattern: '^(\w[\w.-]{0,127}(@sha256:[0-9a-f]{64})?)?$'}
      pullPolicy: {enum: [Always, IfNotPresent, Never]}
  - &duration {type: string, pattern: '^(([0-9]+\.?[0-9]*|\.[0-9]+)(ms|s|m|h))+$'}
  - &objectName {type: string, pattern: '^([a-z0-9][-a-z0-9.]*)?$'}
  - &certificate
    type: object
    properties: {existingSecret: *objectName, caBundle: {type: string}, annotations: *strings}
  - &workload
    port: &port {type: integer, minimum: 1024, maximum: 65535}
    extraArgs: {type: array, items: {type: string}}
    extraEnv: *objects
    resources: {type: object}
    priorityClassName: {type: string}
    nodeSelector: *strings
    affinity: {type: [object, "null"]}
    tolerations: *objects
    podLabels: *strings
    podAnnotations: *strings
  # A parent chart may hand these down. Its other globals are not ours to judge.
  - &dependency
    enabled: *flag
    exports: {type: object}
    # Helm adds this key itself, as it does for every dependency.
    superpod-library: {type: object}
    global:
      type: object
      additionalProperties: true
      properties:
        superpod:
          type: object
          properties:
            enabled: *flag
            image: {type: object, properties: *imageFields}
            imagePullSecrets: *objects
  - &release
    <<: *dependency
    imagePullSecrets: *objects
    serviceMonitor:
      type: object
      properties:
        enabled: *flag
        interval: {type: string, pattern: '^([0-9]+h)?([0-9]+m)?([0-9]+s)?$', minLength: 2}
        labels: *strings
  - &pod
    <<: [*workload, *release]
  - &node
    maxUnavailable: &maxUnavailable {type: [integer, string], minimum: 1, pattern: '^(100|[1-9][0-9]?)%$'}
    ubse:
      type: object
      required: [directory]
      properties:
        directory: {type: string, pattern: ^/.}
        userId: {type: integer, minimum: 0, maximum: 2147483647}
        groupId: {type: [integer, "null"], minimum: 1, maximum: 2147483647}

superpod:
  <<: *dependency
  tags: {type: object}
  # Each has its own schema.
  matrixagent: {type: object}
  matrixcontroller: {type: object}
  superpod-exporter: {type: object}

matrixagent:
  <<: [*pod, *node]
  inUmbrella: *flag
  images: {type: object, required: [matrixagent], properties: {matrixagent: *image}}
  admissionPolicy: &policy {type: object, properties: {enabled: *flag}}

matrixcontroller:
  <<: *pod
  inUmbrella: *flag
  images: {type: object, required: [matrixcontroller], properties: {matrixcontroller: *image}}
  hypernodeEnabled: {type: [boolean, "null"]}
  tierLabels:
    type: [string, array, "null"]
    pattern: '^(none|[-\w.]+=[-\w./]+(, *[-\w.]+=[-\w./]+)*)?$'
    maxItems: 8
    items: {type: string, pattern: '^[-\w.]+=[-\w./]+$'}
  # YAML reads a bare on or off as a boolean.
  quarantine: {type: [string, boolean, "null"], enum: [auto, "on", "off", dry-run, true, false, null]}
  quarantineDelay: &optionalDuration {<<: *duration, type: [string, "null"]}
  releaseDelay: *optionalDuration
  quarantineMax:
    type: [integer, string, "null"]
    minimum: 0
    maximum: 999999999
    pattern: '^([0-9]{1,9}|(100|[1-9][0-9]?)%)$'
  webhook: {type: object, properties: {enabled: *flag, securePort: *port, certificate: *certificate}}
  schedulerConfig: {type: string, pattern: '^[-a-z0-9]{1,63}/[-a-z0-9.]{1,253}$'}
  capacityMetrics: *flag
  admissionPolicy: *policy
  prometheusRule: *optional
  replicas: {type: integer, minimum: 0}

elastic:
  <<: *pod
  image: *image
  dryRun: *flag
  npuResources: {type: array, items: {type: string}}
  poolSelector: {type: string}
  notReadyDelay: *duration
  recoveryDelay: *duration
  scaleOutDelay: *duration
  ownedResources: {type: array, items: {type: string, pattern: '^[a-z0-9]+(\.[-a-z0-9.]+)?$'}}
  prometheusRule: *optional
  replicas: {type: integer, minimum: 0}

superpodexporter:
  <<: [*pod, *node]
  inUmbrella: *flag
  image: *image
  hostNetwork: *flag
  labelledNodesOnly: *flag
  prometheusRule: *optional
  grafanaDashboard: *optional

cpupin:
  <<: *release
  image: *image
  policy: {type: string, minLength: 1}
  policyConfigMap: *objectName
  perSocket: *flag
  threadsPerCore: {type: [integer, "null"], minimum: 1, maximum: 8}
  plugin:
    type: object
    required: [port, kubeletDirectory, devicePluginDirectory]
    properties:
      <<: *workload
      maxUnavailable: *maxUnavailable
      kubeletDirectory: {type: string, pattern: ^/.}
      devicePluginDirectory: {type: string, pattern: ^/.}
      sysfs: {type: string, pattern: '^(/.+)?$'}
  webhook:
    type: object
    required: [port, securePort, replicas, certificate]
    properties:
      <<: *workload
      replicas: {type: integer, minimum: 0}
      securePort: *port
      certificate: *certificate
