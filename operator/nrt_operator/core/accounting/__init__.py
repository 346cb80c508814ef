"""Who holds what on one node, and each zone's figures."""
