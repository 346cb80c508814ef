"""What would happen if pods came or left: the node model, and what is worked out from it."""
