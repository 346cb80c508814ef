# For a Prometheus that finds pods by their annotations. Add the ConfigMap nrt-operator-alerts to its rule_files.
agent:
  podAnnotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
controller:
  podAnnotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
scheduler:
  podAnnotations: {prometheus.io/scrape: "true", prometheus.io/port: "8082"}
prometheusRule:
  enabled: true
  kind: ConfigMap
dashboard:
  enabled: true
