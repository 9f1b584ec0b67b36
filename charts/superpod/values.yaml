# For all three parts. A part's own value comes first, unless that has its default.
global:
  superpod:
    # Takes repository, tag and pullPolicy. By default localhost/superpod, at the chart's appVersion.
    image: {}
    imagePullSecrets: []

# Each part also takes the values of its own chart, such as matrixcontroller.hypernodeEnabled
# and matrixcontroller.quarantine.
# Leave inUmbrella as it is: it lets a part see an alias that a parent gives to this chart.
matrixagent:
  enabled: true
  inUmbrella: true
matrixcontroller:
  enabled: true
  inUmbrella: true
superpod-exporter:
  enabled: true
  inUmbrella: true
