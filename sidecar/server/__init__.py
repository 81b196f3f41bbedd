"""The running server. `core.Server` is all of it but the process: signals, systemd and logging."""
