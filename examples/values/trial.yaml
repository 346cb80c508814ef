# Beside NFD's topology updater or RTE: write nothing, and log where their figures differ from the agent's.
agent:
  config:
    trial: true
crd:
  install: false
