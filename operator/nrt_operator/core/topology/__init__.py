"""The NodeResourceTopology object: building it, its fingerprint, placement and holders, and who owns it."""
