# Merge the route and the receiver into your own alertmanager.yml.
route:
  receiver: nightdesk
  group_by: [alertname]
  group_wait: 10s

receivers:
  - name: nightdesk
    webhook_configs:
      - url: http://127.0.0.1:8080/hooks/alertmanager
        send_resolved: false
        http_config:
          authorization:
            credentials_file: nightdesk-token
