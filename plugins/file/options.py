"""The file output's options."""

from typing import Annotated, Literal

import msgspec

from sidecar.plugin import Duration

from ..lines import LineOptions

type Permission = Annotated[str, msgspec.Meta(pattern=r"^[0-7]{3,4}$")]


class FileOptions(LineOptions, frozen=True, kw_only=True):
    path: Annotated[str, msgspec.Meta(min_length=1)]
    symlink_path: str | None = None
    compress: Literal["text", "gzip", "gz"] = "text"
    timekey_wait: Duration = "10m"
    """How long after its slice has ended, and after its last row, a file is compressed."""
    file_permission: Permission = "0644"
    dir_permission: Permission = "0755"
