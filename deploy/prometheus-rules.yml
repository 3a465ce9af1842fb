# Alert rules for a scrape job named "nightdesk". See docs/monitoring.md.
groups:
  - name: nightdesk
    rules:
      - alert: NightdeskDown
        expr: up{job="nightdesk"} == 0 or absent(up{job="nightdesk"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The daemon does not answer. See `systemctl status nightdesk`.

      - alert: NightdeskStoreFailing
        expr: nightdesk_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The store is failing, so events are turned away. Check the disk or the database.

      - alert: NightdeskTriggerFailing
        expr: min by (job, trigger) (nightdesk_trigger_up) == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The trigger {{ $labels.trigger }} is failing. `nightdesk status` says why.

      - alert: NightdeskModelDown
        expr: min by (job, model) (nightdesk_model_up) == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The model {{ $labels.model }} is out of service. `nightdesk status` says why.

      - alert: NightdeskBacklogStuck
        expr: max by (job) (nightdesk_oldest_queued_age_seconds) > 1800
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A run that came over half an hour ago is still queued.

      - alert: NightdeskRunsFailing
        expr: |
          sum by (job, trigger) (increase(nightdesk_runs_ended_total{status="failed"}[1h]))
            > 0.25 * sum by (job, trigger) (increase(nightdesk_runs_ended_total[1h]))
        labels: { severity: warning }
        annotations:
          summary: Over a quarter of the last hour's runs of {{ $labels.trigger }} failed.

      - alert: NightdeskDeadDeliveries
        expr: max by (job) (nightdesk_deliveries{state="dead"}) > 0
        labels: { severity: warning }
        annotations:
          summary: Messages could not be delivered. See `nightdesk outbox list --state dead`.

      - alert: NightdeskRequestsWaiting
        expr: max by (job) (nightdesk_open_requests) > 0
        for: 4h
        labels: { severity: info }
        annotations:
          summary: Runs have been waiting for a person for four hours. See `nightdesk approvals list`.

      - alert: NightdeskBudgetNearlySpent
        expr: max by (job, agent) (nightdesk_daily_budget_used_ratio) > 0.8
        labels: { severity: warning }
        annotations:
          summary: The agent {{ $labels.agent }} has spent over 80% of today's budget.
