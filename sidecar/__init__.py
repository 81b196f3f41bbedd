"""Windowed SQL beside fluentd."""
