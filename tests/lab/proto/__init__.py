"""The messages that the lab exchanges with the kubelet. `make proto` writes the stubs."""
