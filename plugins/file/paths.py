"""Which file a row belongs in. Nothing that a sender writes can lead out of the path's directory."""

import errno
import os
import re
import stat
from collections.abc import Iterable
from datetime import tzinfo
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path

from sidecar.plugin import Record, Template

from ..lines import Run

_UNSAFE = re.compile(r"[/\\\x00-\x1f\x7f]|^\.|\.(?=gz$)")
_LONGEST_VALUE = 100
_LONGEST_NAME = 250  # leaves room for an archive's hidden draft


@lru_cache(maxsize=1024)
def _name_part(text: str) -> str:
    safe = _UNSAFE.sub("_", text).encode()
    if len(safe) > _LONGEST_VALUE:
        safe = safe[: _LONGEST_VALUE - 17] + b"-" + blake2b(safe, digest_size=8).hexdigest().encode()
    return safe.decode(errors="ignore") or "_"


class PathPattern:
    def __init__(self, text: str, base_dir: Path, zone: tzinfo | None) -> None:
        if text.endswith("/"):
            raise ValueError(f'"{text}" names a directory; add a file name')
        if "*" in text:
            raise ValueError(f'"{text}" has a "*"; write the time in its place, such as %Y%m%d')
        self.template = Template(text, escape=_name_part, zone=zone)
        self._base_dir = str(base_dir.absolute())

    def path(self, tag: str, nanoseconds: int, record: Record) -> str:
        return os.path.join(self._base_dir, self.template.render(tag, nanoseconds, record))

    def split(self, tag: str, runs: Iterable[Run]) -> dict[str, list[Run]]:
        render = self.template.render
        files: dict[str, list[Run]] = {}
        if self.template.reads_record:
            for time, records in runs:
                for record in records:
                    files.setdefault(render(tag, time, record), []).append((time, [record]))
        elif self.template.reads_time:
            for run in runs:
                files.setdefault(render(tag, run[0], {}), []).append(run)
        else:
            files[render(tag, 0, {})] = list(runs)
        return {os.path.join(self._base_dir, name): found for name, found in files.items() if found}

    def fault(self, path: str, nanoseconds: int) -> str | None:
        """Why a name that a sender chose can never be written. Other faults are waited out."""
        if not self.template.reads_data:
            return None
        if any(len(name) > _LONGEST_NAME for name in os.fsencode(path).split(b"/")):
            return os.strerror(errno.ENAMETOOLONG)
        try:
            return os.strerror(errno.EISDIR) if stat.S_ISDIR(os.stat(path).st_mode) else None
        except OSError as error:
            fixed_part = os.path.commonpath([self.path("", nanoseconds, {}), path])
            return error.strerror if error.errno == errno.ENOTDIR and os.path.isdir(fixed_part) else None
