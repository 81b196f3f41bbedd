"""Finds sequences of events: `pattern [...]` and MATCH_RECOGNIZE."""
