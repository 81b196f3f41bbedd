"""Where a selection's events come from: a stream, a join or a pattern."""
