"""Nodes, pods and workloads as the API shows them. Amounts are in millicores, bytes or units."""
