groups:
  - name: superpod-controller
    rules:
      - alert: SuperPodControllerAbsent
        expr: absent(superpod_controller_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No controller leads, so SuperPods and HyperNodes no longer follow the nodes.
          runbook: docs/guides/alerts.md#superpodcontrollerabsent
      - alert: SuperPodControllerBlind
        expr: max by (kind) (superpod_controller_cache_age_seconds > 600 and on (instance) superpod_controller_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The controller has heard nothing about {{ $labels.kind }} objects for ten minutes.
          runbook: docs/guides/alerts.md#superpodcontrollerblind
      - alert: SuperPodControllerWritesFailing
        expr: sum(increase(superpod_controller_reconcile_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The controller cannot write some object.
          runbook: docs/guides/alerts.md#superpodcontrollerwritesfailing
      - alert: SuperPodHyperNodeNotReady
        expr: max by (superpod_name) (superpod_condition{type="HyperNodeReady",status="False"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Volcano has no right HyperNode for SuperPod {{ $labels.superpod_name }}.
          runbook: docs/guides/alerts.md#superpodhypernodenotready
      - alert: SuperPodMembershipInconsistent
        expr: max by (superpod_name) (superpod_condition{type="MembershipConsistent",status="False"})
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: SuperPod {{ $labels.superpod_name }} is not one whole UB domain.
          runbook: docs/guides/alerts.md#superpodmembershipinconsistent
      # One alert for each fault. The condition stands in where the controller lists none.
      - alert: SuperPodFabricUnhealthy
        expr: |-
          group by (superpod_name, reason, nodes) (superpod_fault_start_time_seconds)
          or on (superpod_name)
          group by (superpod_name, reason) (superpod_condition{type="FabricHealthy",status="False"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            SuperPod {{ $labels.superpod_name }}:
            {{- $nodes := reReplaceAll "," " and " $labels.nodes }}
            {{- $reason := $labels.reason }}
            {{- if not $nodes }} its fabric has a fault, {{ $reason }}.
            {{- else if and (eq $reason "LinkMissing") (match "," $labels.nodes) }} no cable works between {{ $nodes }}.
            {{- else if eq $reason "LinkMissing" }} {{ $nodes }} has died or is cut off.
            {{- else if eq $reason "NodeOffline" }} the peers of {{ $nodes }} have lost its UBS Engine.
            {{- else if eq $reason "UrmaFault" }} {{ $nodes }} has a faulty URMA device.
            {{- else if eq $reason "LinkDegraded" }} {{ $nodes }} have lost a cable between them.
            {{- else if eq $reason "ServerMissing" }} the server {{ $nodes }} is online but is no Node.
            {{- else }} {{ $reason }} at {{ $nodes }}.
            {{- end }}
          runbook: docs/guides/alerts.md#superpodfabricunhealthy
      - alert: SuperPodReportsNotCurrent
        expr: max by (superpod_name) (superpod_condition{type="ReportsCurrent",status="False"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A member of SuperPod {{ $labels.superpod_name }} has no current report.
          runbook: docs/guides/alerts.md#superpodreportsnotcurrent
      - alert: SuperPodNodesNotLabelled
        expr: max by (superpod_name) (superpod_condition{type="NodesLabelled",status="False"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The controller cannot label the Nodes of SuperPod {{ $labels.superpod_name }}.
          runbook: docs/guides/alerts.md#superpodnodesnotlabelled
      - alert: SuperPodNotUpToDate
        expr: max by (superpod_name) (superpod_condition{type="UpToDate",status="False"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server refuses to store SuperPod {{ $labels.superpod_name }}.
          runbook: docs/guides/alerts.md#superpodnotuptodate
      - alert: SuperPodNodesUnusable
        expr: max by (superpod_name) (superpod_nodes - superpod_usable_nodes) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: 'SuperPod {{ $labels.superpod_name }} has members that are not ready or are cordoned: {{ $value }}.'
          runbook: docs/guides/alerts.md#superpodnodesunusable
      # The Node's real taint raises this alert. The value is its start, or 0 if it is about to go.
      - alert: SuperPodNodeQuarantined
        expr: |-
          min by (superpod_name, node, reason) (
            superpod_quarantine_start_time_seconds{state="Tainted"} and on (node) superpod_quarantine_tainted
          )
          or on (node)
          0 * group by (superpod_name, node, reason) (superpod_quarantine_tainted)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.node }} takes no new pods because of {{ $labels.reason }}
            {{- if $value }}, since {{ $value | humanizeTimestamp }}.
            {{- else }}, and is due to be released.
            {{- end }}
          runbook: docs/guides/alerts.md#superpodnodequarantined
      - alert: SuperPodQuarantineLimitReached
        expr: count(group by (node) (superpod_quarantine_start_time_seconds{state="HeldBack",dry_run="false"}))
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'Quarantine is at its limit, so new gangs can land on faults. Nodes held back: {{ $value }}.'
          runbook: docs/guides/alerts.md#superpodquarantinelimitreached
      - alert: SuperPodNodeNotQuarantined
        expr: |-
          group by (superpod_name, node, reason) (
            superpod_quarantine_start_time_seconds{state="Tainted",dry_run="false"}
            unless on (node) superpod_quarantine_tainted
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.node }} should be out because of {{ $labels.reason }}, but has no taint.'
          runbook: docs/guides/alerts.md#superpodnodenotquarantined
      # This is for a taint that cannot be removed, and for a Node condition that cannot be written.
      - alert: SuperPodNodesNotTainted
        expr: |-
          max by (superpod_name) (superpod_condition{type="NodesTainted",status="False"})
          unless on (superpod_name) ALERTS{alertname="SuperPodNodeNotQuarantined"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The controller cannot write a taint or a Node condition in SuperPod {{ $labels.superpod_name }}.
          runbook: docs/guides/alerts.md#superpodnodesnottainted
      - alert: SuperPodGangConstraintVoid
        expr: group by (gang_namespace, gang_kind, gang_name, cause) (superpod_gang_problem{reason="ConstraintVoid"})
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            The topology constraint of {{ $labels.gang_kind }} {{ $labels.gang_namespace }}/{{ $labels.gang_name }}
            is not enforced: {{ $labels.cause }}.
          runbook: docs/guides/alerts.md#superpodgangconstraintvoid
      - alert: SuperPodGangSplit
        expr: group by (gang_namespace, gang_kind, gang_name) (superpod_gang_problem{reason="GangSplit"})
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.gang_kind }} {{ $labels.gang_namespace }}/{{ $labels.gang_name }}
            has pods outside the SuperPod or tier that they are meant for.
          runbook: docs/guides/alerts.md#superpodgangsplit
      - alert: SuperPodGangOnFault
        expr: group by (gang_namespace, gang_kind, gang_name, cause) (superpod_gang_problem{reason="FabricFault"})
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.gang_kind }} {{ $labels.gang_namespace }}/{{ $labels.gang_name }}
            runs on a fault of the fabric: {{ $labels.cause }}.
          runbook: docs/guides/alerts.md#superpodgangonfault
      - alert: SuperPodGangsNotWatched
        expr: max by (kind) (superpod_gang_watch_up) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The controller cannot watch {{ $labels.kind }} objects, so problems of gangs go unseen.
          runbook: docs/guides/alerts.md#superpodgangsnotwatched
