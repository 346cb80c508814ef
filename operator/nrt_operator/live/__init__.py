"""The watched cluster, sorted by node, for the operators that need it."""
