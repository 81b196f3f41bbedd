"""What `sidecar demo` runs: conf/demo.yaml, and traffic for it."""
