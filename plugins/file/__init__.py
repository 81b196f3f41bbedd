"""`type: file` appends a line per row, exactly once through crashes."""

from sidecar_plugins.file.output import FileOutput

__all__ = ["FileOutput"]
