"""Sends rows on to fluentd, Fluent Bit or another sidecar."""

from .output import ForwardOutput

__all__ = ["ForwardOutput"]
