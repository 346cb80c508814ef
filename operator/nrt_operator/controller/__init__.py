"""The cluster-wide operator that wakes the scheduler when pods wait on stale figures."""
