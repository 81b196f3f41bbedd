"""Runs plans. Deterministic: it does no I/O and has no clock of its own."""
