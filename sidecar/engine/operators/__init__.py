"""One operator runs each stage of a plan. All take batches, fire timers, and save their state."""
