rule_files: [../../deploy/prometheus-rules.yml]

tests:
  - name: all is well
    interval: 1m
    input_series:
      - { series: 'up{job="nightdesk"}', values: 1x300 }
      - { series: 'nightdesk_store_up', values: 1x300 }
      - { series: 'nightdesk_trigger_up{trigger="inbox"}', values: 1x300 }
      - { series: 'nightdesk_model_up{model="default"}', values: 1x300 }
      - { series: 'nightdesk_oldest_queued_age_seconds', values: 5x300 }
      - { series: 'nightdesk_runs_ended_total{trigger="inbox",status="done"}', values: 0+10x300 }
      - { series: 'nightdesk_runs_ended_total{trigger="inbox",status="failed"}', values: 0+1x300 }
      - { series: 'nightdesk_deliveries{state="dead"}', values: 0x300 }
      - { series: 'nightdesk_open_requests', values: 1x100 0x100 1x100 }
      - { series: 'nightdesk_daily_budget_used_ratio{agent="triage",unit="usd"}', values: 0.5x300 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5h
        exp_samples: []

  - name: everything is wrong
    interval: 1m
    input_series:
      - { series: 'up{job="nightdesk"}', values: 0x300 }
      - { series: 'nightdesk_store_up', values: 0x300 }
      - { series: 'nightdesk_trigger_up{trigger="inbox"}', values: 0x300 }
      - { series: 'nightdesk_model_up{model="default"}', values: 0x300 }
      - { series: 'nightdesk_oldest_queued_age_seconds', values: 0+60x300 }
      - { series: 'nightdesk_runs_ended_total{trigger="inbox",status="done"}', values: 0+2x300 }
      - { series: 'nightdesk_runs_ended_total{trigger="inbox",status="failed"}', values: 0+1x300 }
      - { series: 'nightdesk_deliveries{state="dead"}', values: 1x300 }
      - { series: 'nightdesk_open_requests', values: 1x300 }
      - { series: 'nightdesk_daily_budget_used_ratio{agent="triage",unit="usd"}', values: 0.9x300 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5h
        exp_samples:
          - { labels: '{alertname="NightdeskDown"}', value: 1 }
          - { labels: '{alertname="NightdeskStoreFailing"}', value: 1 }
          - { labels: '{alertname="NightdeskTriggerFailing"}', value: 1 }
          - { labels: '{alertname="NightdeskModelDown"}', value: 1 }
          - { labels: '{alertname="NightdeskBacklogStuck"}', value: 1 }
          - { labels: '{alertname="NightdeskRunsFailing"}', value: 1 }
          - { labels: '{alertname="NightdeskDeadDeliveries"}', value: 1 }
          - { labels: '{alertname="NightdeskRequestsWaiting"}', value: 1 }
          - { labels: '{alertname="NightdeskBudgetNearlySpent"}', value: 1 }
