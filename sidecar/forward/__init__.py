"""fluentd's Forward protocol, as functions on bytes. The listener and the `forward` output share it."""
