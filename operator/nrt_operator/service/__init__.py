"""What the agent and the controller share as long-running processes: settings, logs and health."""
