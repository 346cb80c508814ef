"""What the operators share as long-running processes: settings, logs, health and shutdown."""
