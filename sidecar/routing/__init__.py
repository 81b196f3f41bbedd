"""Where a tag goes: fluentd's patterns, target names and field filters."""
