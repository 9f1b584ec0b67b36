# For `promtool test rules`. Each alert is silent at first, and then fires for the faulty series only.
rule_files:
  - ../charts/elastic/files/rules.yaml
  - ../charts/matrixcontroller/files/rules.yaml
  - ../charts/superpodexporter/files/rules.yaml
tests:
  - interval: 1m
    input_series:
      - {series: 'superpod_controller_leader{instance="a"}', values: 1x9 stale}
      - {series: 'superpod_controller_leader{instance="b"}', values: 0x60}
    alert_rule_test:
      - {alertname: SuperPodControllerAbsent, eval_time: 14m}
      - alertname: SuperPodControllerAbsent
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No controller leads, so SuperPods and HyperNodes no longer follow the nodes."
              runbook: docs/guides/alerts.md#superpodcontrollerabsent
  - interval: 1m
    input_series:
      - {series: 'superpod_controller_leader{instance="a"}', values: 1x60}
      - {series: 'superpod_controller_leader{instance="b"}', values: 0x60}
      - {series: 'superpod_controller_cache_age_seconds{instance="a",kind="Node"}', values: 0+60x60}
      - {series: 'superpod_controller_cache_age_seconds{instance="a",kind="SuperPod"}', values: 30x60}
      - {series: 'superpod_controller_cache_age_seconds{instance="b",kind="SuperPod"}', values: 0+60x60}
    alert_rule_test:
      - {alertname: SuperPodControllerBlind, eval_time: 15m}
      - alertname: SuperPodControllerBlind
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical, kind: Node}
            exp_annotations:
              summary: "The controller has heard nothing about Node objects for ten minutes."
              runbook: docs/guides/alerts.md#superpodcontrollerblind
  - interval: 1m
    input_series:
      - {series: 'superpod_controller_reconcile_errors_total', values: 0 0 3x20 3+2x30}
    alert_rule_test:
      - {alertname: SuperPodControllerWritesFailing, eval_time: 20m}
      - alertname: SuperPodControllerWritesFailing
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The controller cannot write some object."
              runbook: docs/guides/alerts.md#superpodcontrollerwritesfailing
  - interval: 1m
    input_series:
      - {series: 'superpod_condition{superpod_name="a",type="HyperNodeReady",status="False"}', values: 1x60}
      - {series: 'superpod_condition{superpod_name="b",type="HyperNodeReady",status="True"}', values: 1x60}
      - {series: 'superpod_condition{superpod_name="c",type="HyperNodeReady",status="Unknown"}', values: 1x60}
    alert_rule_test:
      - {alertname: SuperPodHyperNodeNotReady, eval_time: 4m}
      - alertname: SuperPodHyperNodeNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, superpod_name: a}
            exp_annotations:
              summary: "Volcano has no right HyperNode for SuperPod a."
              runbook: docs/guides/alerts.md#superpodhypernodenotready
  - interval: 1m
    input_series:
      - {series: 'superpod_condition{superpod_name="a",type="MembershipConsistent",status="False"}', values: 1x60}
      - {series: 'superpod_condition{superpod_name="b",type="MembershipConsistent",status="True"}', values: 1x60}
      - {series: 'superpod_condition{superpod_name="c",type="MembershipConsistent",status="Unknown"}', values: 1x60}
    alert_rule_test:
      - {alertname: SuperPodMembershipInconsistent, eval_time: 14m}
      - alertname: SuperPodMembershipInconsistent
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, superpod_name: a}
            exp_annotations:
              summary: "SuperPod a is not one whole UB domain."
              runbook: docs/guides/alerts.md#superpodmembershipinconsistent
  - interval: 1m
    input_series:
      - {series: 'superpod_condition{superpod_name="a",type="FabricHealthy",status="False",reason="UrmaFault"}', values: 1x60}
      - {series: 'superpod_condition{superpod_name="b",type="FabricHealthy",status="True"}', values: 1x60}
      - {series: 'superpod_condition{superpod_name="c",type="FabricHealthy",status="Unknown"}', values: 1x60}
    alert_rule_test:
      - {alertname: SuperPodFabricUnhealthy, eval_time: 4m}
      - alertname: SuperPodFabricUnhealthy
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, superpod_name: a, reason: UrmaFault}
            exp_annotations:
              summary: "SuperPod a: its fabric has a fault, UrmaFault."
              runbook: docs/guides/alerts.md#superpodfabricunhealthy
  - interval: 1m
    input_series:
      - {series: 'superpod_condition{superpod_name="a",type="ReportsCurrent",status="False"}', values: 1x60}
      - {series: 'superpod_condition{superpod_name="b",type="ReportsCurrent",status="True"}', values: 1x60}
      - {series: 'superpod_condition{superpod_name="c",type="ReportsCurrent",status="Unknown"}', values: 1x60}
    alert_rule_test:
      - {alertname: SuperPodReportsNotCurrent, eval_time: 14m}
      - alertname: SuperPodReportsNotCurrent
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, superpod_name: a}
            exp_annotations:
              summary: "A member of SuperPod a has no current report."
              runbook: docs/guides/alerts.md#superpodreportsnotcurrent
  - interval: 1m
    input_series:
      - {series: 'superpod_nodes{superpod_name="a"}', values: 8x60}
      - {series: 'superpod_usable_nodes{superpod_name="a"}', values: 6x60}
      - {series: 'superpod_nodes{superpod_name="b"}', values: 8x60}
      - {series: 'superpod_usable_nodes{superpod_name="b"}', values: 8x60}
    alert_rule_test:
      - {alertname: SuperPodNodesUnusable, eval_time: 29m}
      - alertname: SuperPodNodesUnusable
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, superpod_name: a}
            exp_annotations:
              summary: "SuperPod a has members that are not ready or are cordoned: 2."
              runbook: docs/guides/alerts.md#superpodnodesunusable
  - interval: 1m
    input_series:
      - {series: 'ubs_exporter_up{node="n1"}', values: 0x60}
      - {series: 'ubs_exporter_up{node="n2"}', values: 1x60}
    alert_rule_test:
      - {alertname: UbsEngineDown, eval_time: 4m}
      - alertname: UbsEngineDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: "UBS Engine does not answer on n1."
              runbook: docs/guides/alerts.md#ubsenginedown
  - interval: 1m
    input_series:
      - {series: 'ubs_exporter_up{instance="a"}', values: 1x60}
      - {series: 'ubs_exporter_collector_success{instance="a",collector="shm"}', values: 1 0x60}
      - {series: 'ubs_exporter_collector_success{instance="a",collector="urma"}', values: 0x60}
      - {series: 'ubs_exporter_up{instance="b"}', values: 1 0x60}
      - {series: 'ubs_exporter_collector_success{instance="b",collector="shm"}', values: 1 0x60}
    alert_rule_test:
      - {alertname: UbsCollectorFailing, eval_time: 15m}
      - alertname: UbsCollectorFailing
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, collector: shm}
            exp_annotations:
              summary: "The shm metrics of a are missing."
              runbook: docs/guides/alerts.md#ubscollectorfailing
  - interval: 1m
    input_series:
      - {series: 'ubs_link_up{superpod_name="a",node="n1",peer_host="n2"}', values: 0x60}
      - {series: 'ubs_link_up{superpod_name="a",node="n1",peer_host="n3"}', values: 1x60}
    alert_rule_test:
      - {alertname: UbsLinkDown, eval_time: 4m}
      - alertname: UbsLinkDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, superpod_name: a, node: n1, peer_host: n2}
            exp_annotations:
              summary: "No cable works between n1 and n2."
              runbook: docs/guides/alerts.md#ubslinkdown
  - interval: 1m
    input_series:
      - {series: 'ubs_urma_device_healthy{superpod_name="a",node="n1",device_name="d"}', values: 0x60}
      - {series: 'ubs_urma_device_healthy{superpod_name="a",node="n2",device_name="d"}', values: 1x60}
    alert_rule_test:
      - {alertname: UbsUrmaDeviceFaulty, eval_time: 4m}
      - alertname: UbsUrmaDeviceFaulty
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, superpod_name: a, node: n1, device_name: d}
            exp_annotations:
              summary: "URMA device d of n1 is faulty."
              runbook: docs/guides/alerts.md#ubsurmadevicefaulty
  # Each fault has one alert, and a short one has none.
  - interval: 1m
    input_series:
      - {series: 'superpod_condition{superpod_name="a",type="FabricHealthy",status="False",reason="LinkMissing"}', values: 1x60}
      - {series: 'superpod_fault_start_time_seconds{superpod_name="a",reason="LinkMissing",nodes="n1"}', values: 1700000000x60}
      - {series: 'superpod_fault_start_time_seconds{superpod_name="a",reason="LinkMissing",nodes="n2,n3"}', values: 1700000000x60}
      - {series: 'superpod_fault_start_time_seconds{superpod_name="a",reason="NodeOffline",nodes="n4"}', values: 1700000000x60}
      - {series: 'superpod_fault_start_time_seconds{superpod_name="a",reason="UrmaFault",nodes="n5"}', values: 1700000000x60}
      - {series: 'superpod_fault_start_time_seconds{superpod_name="a",reason="LinkDegraded",nodes="n6,n7"}', values: 1700000000x60}
      - {series: 'superpod_fault_start_time_seconds{superpod_name="a",reason="ServerMissing",nodes="host8"}', values: 1700000000x60}
      - {series: 'superpod_fault_start_time_seconds{superpod_name="a",reason="NodeOffline",nodes="n9"}', values: 1700000000x3 stale}
    alert_rule_test:
      - {alertname: SuperPodFabricUnhealthy, eval_time: 4m}
      - alertname: SuperPodFabricUnhealthy
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, superpod_name: a, reason: LinkMissing, nodes: "n1"}
            exp_annotations:
              summary: "SuperPod a: n1 has died or is cut off."
              runbook: docs/guides/alerts.md#superpodfabricunhealthy
          - exp_labels: {severity: warning, superpod_name: a, reason: LinkMissing, nodes: "n2,n3"}
            exp_annotations:
              summary: "SuperPod a: no cable works between n2 and n3."
              runbook: docs/guides/alerts.md#superpodfabricunhealthy
          - exp_labels: {severity: warning, superpod_name: a, reason: NodeOffline, nodes: "n4"}
            exp_annotations:
              summary: "SuperPod a: the peers of n4 have lost its UBS Engine."
              runbook: docs/guides/alerts.md#superpodfabricunhealthy
          - exp_labels: {severity: warning, superpod_name: a, reason: UrmaFault, nodes: "n5"}
            exp_annotations:
              summary: "SuperPod a: n5 has a faulty URMA device."
              runbook: docs/guides/alerts.md#superpodfabricunhealthy
          - exp_labels: {severity: warning, superpod_name: a, reason: LinkDegraded, nodes: "n6,n7"}
            exp_annotations:
              summary: "SuperPod a: n6 and n7 have lost a cable between them."
              runbook: docs/guides/alerts.md#superpodfabricunhealthy
          - exp_labels: {severity: warning, superpod_name: a, reason: ServerMissing, nodes: "host8"}
            exp_annotations:
              summary: "SuperPod a: the server host8 is online but is no Node."
              runbook: docs/guides/alerts.md#superpodfabricunhealthy
  # A failure that outlasts a day has not ended.
  - interval: 4m
    input_series:
      - {series: 'ubs_exporter_up{instance="a"}', values: 1x400}
      - {series: 'ubs_exporter_collector_success{instance="a",collector="shm"}', values: 1 0x379 1x20}
    alert_rule_test:
      - alertname: UbsCollectorFailing
        eval_time: 25h
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, collector: shm}
            exp_annotations:
              summary: "The shm metrics of a are missing."
              runbook: docs/guides/alerts.md#ubscollectorfailing
      - {alertname: UbsCollectorFailing, eval_time: 26h}
  # AI mode raises nothing, even on a node whose collectors worked before.
  - interval: 1m
    input_series:
      - {series: 'superpod_condition{superpod_name="a",type="FabricHealthy",status="Unknown",reason="NotApplicable"}', values: 1x60}
      - {series: 'superpod_condition{superpod_name="a",type="MembershipConsistent",status="Unknown",reason="NotApplicable"}', values: 1x60}
      - {series: 'ubs_exporter_up{instance="a"}', values: 1x60}
      - {series: 'ubs_exporter_collector_success{instance="a",collector="shm"}', values: 1 0x60}
      - {series: 'ubs_engine_mode{instance="a",mode="ai"}', values: _ 1x60}
    alert_rule_test:
      - {alertname: SuperPodFabricUnhealthy, eval_time: 30m}
      - {alertname: SuperPodMembershipInconsistent, eval_time: 30m}
      - {alertname: UbsCollectorFailing, eval_time: 30m}
      - {alertname: UbsEngineDown, eval_time: 30m}
  - interval: 1m
    input_series:
      - {series: 'superpod_condition{superpod_name="a",type="NodesLabelled",status="False",reason="WriteFailed"}', values: 1x60}
      - {series: 'superpod_condition{superpod_name="a",type="UpToDate",status="False",reason="TooLarge"}', values: 1x60}
      - {series: 'superpod_condition{superpod_name="b",type="ReportsCurrent",status="False",reason="ReportStale"}', values: 1x60}
    alert_rule_test:
      - {alertname: SuperPodNodesNotLabelled, eval_time: 14m}
      - alertname: SuperPodNodesNotLabelled
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, superpod_name: a}
            exp_annotations:
              summary: "The controller cannot label the Nodes of SuperPod a."
              runbook: docs/guides/alerts.md#superpodnodesnotlabelled
      - {alertname: SuperPodNotUpToDate, eval_time: 14m}
      - alertname: SuperPodNotUpToDate
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, superpod_name: a}
            exp_annotations:
              summary: "The API server refuses to store SuperPod a."
              runbook: docs/guides/alerts.md#superpodnotuptodate
  # Without a controller: n3 is cut off, and no cable works between n1 and n2.
  - interval: 1m
    input_series:
      - {series: 'ubs_peer_online{superpod_name="a",node="n1",peer_slot_id="2",peer_host="n2"}', values: 1x60}
      - {series: 'ubs_link_up{superpod_name="a",node="n1",peer_slot_id="2",peer_host="n2"}', values: 0x60}
      - {series: 'ubs_peer_online{superpod_name="a",node="n2",peer_slot_id="1",peer_host="n1"}', values: 1x60}
      - {series: 'ubs_link_up{superpod_name="a",node="n2",peer_slot_id="1",peer_host="n1"}', values: 0x60}
      - {series: 'ubs_peer_online{superpod_name="a",node="n1",peer_slot_id="3",peer_host="n3"}', values: 0x60}
      - {series: 'ubs_link_up{superpod_name="a",node="n1",peer_slot_id="3",peer_host="n3"}', values: 0x60}
      - {series: 'ubs_peer_online{superpod_name="a",node="n2",peer_slot_id="3",peer_host="n3"}', values: 0x60}
      - {series: 'ubs_link_up{superpod_name="a",node="n2",peer_slot_id="3",peer_host="n3"}', values: 0x60}
      - {series: 'ubs_peer_online{superpod_name="a",node="n3",peer_slot_id="1",peer_host="n1"}', values: 0x60}
      - {series: 'ubs_link_up{superpod_name="a",node="n3",peer_slot_id="1",peer_host="n1"}', values: 0x60}
      - {series: 'ubs_peer_online{superpod_name="a",node="n3",peer_slot_id="2",peer_host="n2"}', values: 0x60}
      - {series: 'ubs_link_up{superpod_name="a",node="n3",peer_slot_id="2",peer_host="n2"}', values: 0x60}
    alert_rule_test:
      - {alertname: UbsPeerOffline, eval_time: 4m}
      - alertname: UbsPeerOffline
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, superpod_name: a, peer_slot_id: "3", peer_host: n3}
            exp_annotations:
              summary: "The server n3 in slot 3 is offline to all its peers."
              runbook: docs/guides/alerts.md#ubspeeroffline
      - alertname: UbsLinkDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, superpod_name: a, node: n1, peer_host: n2}
            exp_annotations:
              summary: "No cable works between n1 and n2."
              runbook: docs/guides/alerts.md#ubslinkdown
          - exp_labels: {severity: warning, superpod_name: a, node: n2, peer_host: n1}
            exp_annotations:
              summary: "No cable works between n2 and n1."
              runbook: docs/guides/alerts.md#ubslinkdown
  # The controller names the faults of SuperPod a a minute later, and none of b.
  - interval: 1m
    input_series:
      - {series: 'ubs_peer_online{superpod_name="a",node="n1",peer_slot_id="2",peer_host="n2"}', values: 1x60}
      - {series: 'ubs_link_up{superpod_name="a",node="n1",peer_slot_id="2",peer_host="n2"}', values: 0x60}
      - {series: 'ubs_peer_online{superpod_name="a",node="n1",peer_slot_id="3",peer_host="n3"}', values: 0x60}
      - {series: 'ubs_link_up{superpod_name="a",node="n1",peer_slot_id="3",peer_host="n3"}', values: 0x60}
      - {series: 'ubs_exporter_up{node="n4"}', values: 0x60}
      - {series: 'ubs_urma_device_healthy{superpod_name="a",node="n1",device_name="d"}', values: 0x60}
      - {series: 'ubs_urma_device_healthy{superpod_name="a",node="n3",device_name="d"}', values: 0x60}
      - {series: 'ubs_urma_device_healthy{superpod_name="a",node="n5",device_name="d"}', values: 0x60}
      - {series: 'ubs_peer_online{superpod_name="b",node="n7",peer_slot_id="8",peer_host="n8"}', values: 1x60}
      - {series: 'ubs_link_up{superpod_name="b",node="n7",peer_slot_id="8",peer_host="n8"}', values: 0x60}
      - {series: 'superpod_fault_start_time_seconds{superpod_name="a",reason="LinkMissing",nodes="n1,n2"}', values: _ 1700000000x60}
      - {series: 'superpod_fault_start_time_seconds{superpod_name="a",reason="LinkMissing",nodes="n3"}', values: _ 1700000000x60}
      - {series: 'superpod_fault_start_time_seconds{superpod_name="a",reason="NodeOffline",nodes="n4"}', values: _ 1700000000x60}
      - {series: 'superpod_fault_start_time_seconds{superpod_name="a",reason="UrmaFault",nodes="n5"}', values: _ 1700000000x60}
    alert_rule_test:
      - {alertname: UbsPeerOffline, eval_time: 6m}
      - {alertname: UbsEngineDown, eval_time: 6m}
      - alertname: UbsLinkDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, superpod_name: b, node: n7, peer_host: n8}
            exp_annotations:
              summary: "No cable works between n7 and n8."
              runbook: docs/guides/alerts.md#ubslinkdown
      - alertname: UbsUrmaDeviceFaulty
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, superpod_name: a, node: n1, device_name: d}
            exp_annotations:
              summary: "URMA device d of n1 is faulty."
              runbook: docs/guides/alerts.md#ubsurmadevicefaulty
  - interval: 1m
    input_series:
      - {series: 'superpod_elastic_leader{instance="a"}', values: 1x10 0x50}
      - {series: 'superpod_elastic_resize_overdue_seconds{job_namespace="ml",job_name="a"}', values: 0+60x60}
      - {series: 'superpod_elastic_resize_overdue_seconds{job_namespace="ml",job_name="b"}', values: 0x60}
      - {series: 'superpod_elastic_nodes{health="unknown"}', values: 0x5 1x55}
      - {series: 'superpod_elastic_nodes{health="faulty"}', values: 1x60}
      - {series: 'superpod_elastic_records_not_imported{instance="a"}', values: 0x5 2x55}
    alert_rule_test:
      - {alertname: SuperPodElasticRecordNotImported, eval_time: 10m}
      - alertname: SuperPodElasticRecordNotImported
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A record of release 0.1.0 waits for an administrator, and its Job may be missing.
              runbook: docs/guides/alerts.md#superpodelasticrecordnotimported
      - {alertname: SuperPodElasticAbsent, eval_time: 14m}
      - alertname: SuperPodElasticAbsent
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No elastic controller leads, so Jobs are neither resized nor brought back.
              runbook: docs/guides/alerts.md#superpodelasticabsent
      - {alertname: SuperPodElasticResizeStuck, eval_time: 5m}
      - alertname: SuperPodElasticResizeStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job_namespace: ml, job_name: a}
            exp_annotations:
              summary: The resize of ml/a does not end.
              runbook: docs/guides/alerts.md#superpodelasticresizestuck
      - {alertname: SuperPodElasticHealthUnknown, eval_time: 20m}
      - alertname: SuperPodElasticHealthUnknown
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The health data of some node cannot be read, so its faults cause no resize.
              runbook: docs/guides/alerts.md#superpodelastichealthunknown
  # n1 is out, n2 is about to be released, n3 lacks its taint, n4 is in a dry run, and n5 is exempt.
  - interval: 1m
    input_series:
      - {series: 'superpod_quarantine_start_time_seconds{superpod_name="a",node="n1",reason="LinkMissing",state="Tainted",dry_run="false"}', values: 1700000000x60}
      - {series: 'superpod_quarantine_start_time_seconds{superpod_name="a",node="n2",reason="UrmaFault",state="Tainted",dry_run="false"}', values: 1700000000x2 stale}
      - {series: 'superpod_quarantine_start_time_seconds{superpod_name="a",node="n2",reason="UrmaFault",state="Releasing",dry_run="false"}', values: _x3 1700000180x57}
      - {series: 'superpod_quarantine_start_time_seconds{superpod_name="b",node="n3",reason="UrmaFault",state="Tainted",dry_run="false"}', values: 1700000000x60}
      - {series: 'superpod_quarantine_start_time_seconds{superpod_name="c",node="n4",reason="UrmaFault",state="Tainted",dry_run="true"}', values: 1700000000x60}
      - {series: 'superpod_quarantine_start_time_seconds{superpod_name="c",node="n5",reason="UrmaFault",state="Exempt",dry_run="false"}', values: 1700000000x60}
      - {series: 'superpod_quarantine_tainted{superpod_name="a",node="n1",reason="LinkMissing"}', values: 1x60}
      - {series: 'superpod_quarantine_tainted{superpod_name="a",node="n2",reason="UrmaFault"}', values: 1x60}
      - {series: 'superpod_condition{superpod_name="a",type="NodesTainted",status="False"}', values: 1x60}
      - {series: 'superpod_condition{superpod_name="b",type="NodesTainted",status="False"}', values: 1x60}
    alert_rule_test:
      - {alertname: SuperPodNodeQuarantined, eval_time: 4m}
      - alertname: SuperPodNodeQuarantined
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, superpod_name: a, node: n1, reason: LinkMissing}
            exp_annotations:
              summary: "n1 takes no new pods because of LinkMissing, since 2023-11-14 22:13:20 +0000 UTC."
              runbook: docs/guides/alerts.md#superpodnodequarantined
          - exp_labels: {severity: warning, superpod_name: a, node: n2, reason: UrmaFault}
            exp_annotations:
              summary: "n2 takes no new pods because of UrmaFault, and is due to be released."
              runbook: docs/guides/alerts.md#superpodnodequarantined
      - {alertname: SuperPodNodeNotQuarantined, eval_time: 1m}
      - alertname: SuperPodNodeNotQuarantined
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, superpod_name: b, node: n3, reason: UrmaFault}
            exp_annotations:
              summary: "n3 should be out because of UrmaFault, but has no taint."
              runbook: docs/guides/alerts.md#superpodnodenotquarantined
      - {alertname: SuperPodNodesNotTainted, eval_time: 14m}
      - alertname: SuperPodNodesNotTainted
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, superpod_name: a}
            exp_annotations:
              summary: "The controller cannot write a taint or a Node condition in SuperPod a."
              runbook: docs/guides/alerts.md#superpodnodesnottainted
      - {alertname: SuperPodQuarantineLimitReached, eval_time: 16m}
  - interval: 1m
    input_series:
      - {series: 'superpod_quarantine_start_time_seconds{superpod_name="a",node="n1",state="HeldBack",dry_run="true"}', values: 1700000000x9 stale}
      - {series: 'superpod_quarantine_start_time_seconds{superpod_name="a",node="n1",state="HeldBack",dry_run="false"}', values: _x10 1700000000x50}
      - {series: 'superpod_quarantine_start_time_seconds{superpod_name="b",node="n2",state="HeldBack",dry_run="false"}', values: _x10 1700000000x50}
    alert_rule_test:
      - {alertname: SuperPodQuarantineLimitReached, eval_time: 10m}
      - alertname: SuperPodQuarantineLimitReached
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Quarantine is at its limit, so new gangs can land on faults. Nodes held back: 2."
              runbook: docs/guides/alerts.md#superpodquarantinelimitreached
      - {alertname: SuperPodNodeNotQuarantined, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'superpod_gang_problem{gang_namespace="ml",gang_kind="Job",gang_name="a",reason="ConstraintVoid",cause="constraint-no-tier"}', values: 1x60}
      - {series: 'superpod_gang_problem{gang_namespace="ml",gang_kind="PodGroup",gang_name="b",reason="GangSplit",cause="gang-split"}', values: 1x60}
      - {series: 'superpod_gang_problem{gang_namespace="ml",gang_kind="Job",gang_name="c",reason="FabricFault",cause="LinkMissing"}', values: 1x60}
      - {series: 'superpod_gang_watch_up{kind="Pod"}', values: 0x60}
      - {series: 'superpod_gang_watch_up{kind="Job"}', values: 1x60}
    alert_rule_test:
      - {alertname: SuperPodGangConstraintVoid, eval_time: 0m}
      - alertname: SuperPodGangConstraintVoid
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, gang_namespace: ml, gang_kind: Job, gang_name: a, cause: constraint-no-tier}
            exp_annotations:
              summary: "The topology constraint of Job ml/a is not enforced: constraint-no-tier."
              runbook: docs/guides/alerts.md#superpodgangconstraintvoid
      - {alertname: SuperPodGangSplit, eval_time: 0m}
      - alertname: SuperPodGangSplit
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, gang_namespace: ml, gang_kind: PodGroup, gang_name: b}
            exp_annotations:
              summary: "PodGroup ml/b has pods outside the SuperPod or tier that they are meant for."
              runbook: docs/guides/alerts.md#superpodgangsplit
      - {alertname: SuperPodGangOnFault, eval_time: 0m}
      - alertname: SuperPodGangOnFault
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, gang_namespace: ml, gang_kind: Job, gang_name: c, cause: LinkMissing}
            exp_annotations:
              summary: "Job ml/c runs on a fault of the fabric: LinkMissing."
              runbook: docs/guides/alerts.md#superpodgangonfault
      - {alertname: SuperPodGangsNotWatched, eval_time: 14m}
      - alertname: SuperPodGangsNotWatched
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, kind: Pod}
            exp_annotations:
              summary: "The controller cannot watch Pod objects, so problems of gangs go unseen."
              runbook: docs/guides/alerts.md#superpodgangsnotwatched
