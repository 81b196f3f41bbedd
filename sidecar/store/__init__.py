"""What is kept on disk: journal, checkpoints, output queues and dead letters. See docs/state-format.md."""
