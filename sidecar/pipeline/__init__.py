"""Routes and queries joined into one deterministic machine, which does no I/O and has no clock."""
