"""The operator on each node: triggers, then a scan, then at most one write."""
