"""Quantities, CPU lists, durations, names and errors: the values that every other layer speaks in."""
