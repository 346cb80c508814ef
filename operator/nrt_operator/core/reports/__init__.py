"""What the commands say about pods and nodes."""
