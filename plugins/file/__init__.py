"""`type: file` appends a line per row, exactly once through crashes."""

from .output import FileOutput

__all__ = ["FileOutput"]
