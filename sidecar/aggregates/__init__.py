"""Aggregates, each defined once: code templates for the generator, and the state they use."""
