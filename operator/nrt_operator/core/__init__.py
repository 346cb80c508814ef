"""The model and the arithmetic. Pure: no I/O and no clock."""
