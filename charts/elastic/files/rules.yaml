groups:
  - name: superpod-elastic
    rules:
      - alert: SuperPodElasticAbsent
        expr: absent(superpod_elastic_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No elastic controller leads, so Jobs are neither resized nor brought back.
          runbook: docs/guides/alerts.md#superpodelasticabsent
      - alert: SuperPodElasticResizeStuck
        expr: max by (job_namespace, job_name) (superpod_elastic_resize_overdue_seconds) > 300
        labels: {severity: critical}
        annotations:
          summary: The resize of {{ $labels.job_namespace }}/{{ $labels.job_name }} does not end.
          runbook: docs/guides/alerts.md#superpodelasticresizestuck
      - alert: SuperPodElasticHealthUnknown
        expr: max(superpod_elastic_nodes{health="unknown"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The health data of some node cannot be read, so its faults cause no resize.
          runbook: docs/guides/alerts.md#superpodelastichealthunknown
      - alert: SuperPodElasticRecordNotImported
        expr: max(superpod_elastic_records_not_imported) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A record of release 0.1.0 waits for an administrator, and its Job may be missing.
          runbook: docs/guides/alerts.md#superpodelasticrecordnotimported
