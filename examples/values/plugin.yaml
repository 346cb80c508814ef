# The upstream NodeResourceTopologyMatch plugin as the second scheduler. Restart it after nodes join.
scheduler:
  enabled: true
  kind: plugin
agent:
  config:
    podsFingerprintMethod: with-exclusive-resources  # Other pods then cause no write.
