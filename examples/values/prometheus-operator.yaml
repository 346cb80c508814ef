# Metrics, alerts and the dashboard with the Prometheus Operator. The labels must be those that your Prometheus selects.
podMonitor:
  enabled: true
  labels: {release: prometheus}
prometheusRule:
  enabled: true
  labels: {release: prometheus}
dashboard:
  enabled: true
