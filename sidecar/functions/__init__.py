"""Scalar functions, methods and plugin aggregates. `table` is the way in."""
