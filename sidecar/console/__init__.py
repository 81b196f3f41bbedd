"""The web console: its pages in static/, and the JSON that they and `sidecar top` show."""
