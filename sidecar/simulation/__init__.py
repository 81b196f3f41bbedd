"""Recorded events run through a pipeline under a simulated clock, for `replay` and `test`."""
