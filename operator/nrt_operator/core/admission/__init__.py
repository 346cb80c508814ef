"""One kubelet's admission of a pod: its topology, CPU, device and memory managers, under its settings."""
