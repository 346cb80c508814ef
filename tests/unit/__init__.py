"""Tests that need no cluster."""

from pathlib import Path

DATA = Path(__file__).parent / "data"
