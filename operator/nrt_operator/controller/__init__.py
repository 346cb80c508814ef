"""The cluster-wide operator. It looks after waiting pods: it counts them, wakes the plugin, and can ask for a node."""
