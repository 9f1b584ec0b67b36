# An alert here is left out while the controller's SuperPodFabricUnhealthy covers the same fault.
groups:
  - name: superpod-exporter
    rules:
      - alert: UbsEngineDown
        expr: |-
          ubs_exporter_up == 0
          unless on (node) label_replace(
            ALERTS{alertname="SuperPodFabricUnhealthy",reason="NodeOffline"}, "node", "$1", "nodes", "(.+)"
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: UBS Engine does not answer on {{ or $labels.node $labels.instance }}.
          runbook: docs/guides/alerts.md#ubsenginedown
      # A call that has never worked is a feature that the hardware lacks. The alert remembers that one did.
      - alert: UbsCollectorFailing
        expr: |-
          ubs_exporter_collector_success == 0
          and on (instance, collector) (
            max_over_time(ubs_exporter_collector_success[1d]) == 1
            or max_over_time(ALERTS{alertname="UbsCollectorFailing"}[1d])
          )
          and ignoring (collector) ubs_exporter_up == 1
          unless on (instance) ubs_engine_mode{mode="ai"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.collector }} metrics of {{ or $labels.node $labels.instance }} are missing.
          runbook: docs/guides/alerts.md#ubscollectorfailing
      # A node that is cut off sees all its peers offline, so one peer's word is not enough.
      - alert: UbsPeerOffline
        expr: |-
          max by (superpod_name, peer_slot_id, peer_host) (ubs_peer_online) == 0
          unless on (superpod_name) ALERTS{alertname="SuperPodFabricUnhealthy",reason=~"LinkMissing|NodeOffline"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The server {{ with $labels.peer_host }}{{ . }} {{ end }}in slot {{ $labels.peer_slot_id }} is offline to all its peers.
          runbook: docs/guides/alerts.md#ubspeeroffline
      # UbsPeerOffline stands for all the links of a lost node, as seen from either end.
      - alert: UbsLinkDown
        expr: |-
          min by (superpod_name, node, peer_host) (ubs_link_up) == 0
          unless on (superpod_name, peer_host) max by (superpod_name, peer_host) (ubs_peer_online) == 0
          unless on (superpod_name, node) max by (superpod_name, node) (ubs_peer_online) == 0
          unless on (superpod_name) ALERTS{alertname="SuperPodFabricUnhealthy",reason="LinkMissing"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No cable works between {{ $labels.node }} and {{ $labels.peer_host }}.
          runbook: docs/guides/alerts.md#ubslinkdown
      - alert: UbsUrmaDeviceFaulty
        expr: |-
          min by (superpod_name, node, device_name) (ubs_urma_device_healthy) == 0
          unless on (node) label_replace(
            ALERTS{alertname="SuperPodFabricUnhealthy",reason=~"UrmaFault|LinkMissing"}, "node", "$1", "nodes", "(.+)"
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: URMA device {{ $labels.device_name }} of {{ $labels.node }} is faulty.
          runbook: docs/guides/alerts.md#ubsurmadevicefaulty
