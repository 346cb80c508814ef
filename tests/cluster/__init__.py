"""Tests against a real API server and kubelet."""
