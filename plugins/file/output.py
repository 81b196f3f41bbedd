"""The file output: rows become lines, lines find their files, and finished files are compressed."""

import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path

from sidecar.plugin import NANOSECONDS, Context, Output, Parcel, Refusal, Row, seconds

from ..lines import LineFormat, Run
from .appender import Appender, Pieces
from .compressor import Compressor
from .disk import make_directories
from .ledger import Ledger
from .options import FileOptions
from .paths import PathPattern

_log = logging.getLogger("sidecar.file")


class FileOutput(Output[FileOptions]):
    def __init__(self, options: FileOptions, context: Context) -> None:
        super().__init__(options, context)
        self._format = LineFormat(options)
        self._paths = PathPattern(options.path, context.base_dir, options.zone)
        self._links = None
        if options.symlink_path:
            self._links = PathPattern(options.symlink_path, context.base_dir, options.zone)
        self._directory_mode = int(options.dir_permission, 8)
        self._compresses = options.compress != "text"
        self._newest_time = 0
        if self._compresses and not self._paths.template.reads_time:
            raise ValueError("compress needs a time in the path, such as %Y%m%d, for files to be finished")
        if self._compresses and options.path.endswith(".gz"):
            raise ValueError("the path names the live, plain file; compress adds .gz by itself")

    def destinations(self) -> Sequence[Path]:
        # With tags or fields in it, two outputs can share a pattern and never a file.
        return () if "${" in self.options.path else [self.context.base_dir / self.options.path]

    async def open(self) -> None:
        self._ledger = Ledger(self.context.state_dir, self.context.origin)
        self._appender = Appender(self._ledger, int(self.options.file_permission, 8), self._directory_mode)
        self._compressor = Compressor(self._ledger, self._is_finished)

    async def write(self, parcels: Sequence[Parcel]) -> Sequence[Refusal]:
        self._compressor.settle()
        intent = self._ledger.intent
        files: dict[str, Pieces] = {}
        links: dict[str, str] = {}
        refusals: list[Refusal] = []
        for parcel in parcels:
            for path, runs in self._paths.split(parcel.tag, parcel.runs()).items():
                if fault := self._paths.fault(path, runs[0][0]):
                    rows = (Row(parcel.tag, at, record) for at, records in runs for record in records)
                    refusals += (row.refuse(f"{path}: {fault}") for row in rows)
                elif parcel.sequence > intent.done:
                    files.setdefault(path, {})[parcel.sequence] = self._format.lines(parcel.tag, runs)
                    links |= self._link_for(path, parcel.tag, runs[-1])
                    if self._compresses:
                        intent.uncompressed[path] = runs[-1][0]
        if files:
            self._appender.append(files, parcels[-1].sequence)
        for link, path in links.items():
            self._point(Path(link), path)
        return refusals

    async def tick(self) -> None:
        if self._compresses:
            self._compressor.work()

    async def close(self) -> None:
        if hasattr(self, "_compressor"):
            self._compressor.stop()

    def _is_finished(self, path: str, slice_time: int) -> bool:
        horizon = max(0, time.time_ns() - int(seconds(self.options.timekey_wait) * NANOSECONDS))
        period = self._paths.template.period
        has_ended = slice_time < horizon and period(slice_time) != period(horizon)
        return has_ended and os.stat(path).st_mtime_ns <= horizon

    def _link_for(self, path: str, tag: str, run: Run) -> dict[str, str]:
        """Neither a late row nor a sender's fast clock takes the link away from the live slice."""
        if not self._links:
            return {}
        at, records = run
        period = self._paths.template.period
        self._newest_time = max(self._newest_time, min(at, time.time_ns()))
        return (
            {self._links.path(tag, at, records[-1]): path} if period(at) == period(self._newest_time) else {}
        )

    def _point(self, link: Path, path: str) -> None:
        try:
            if link.is_symlink() and os.readlink(link) == path:
                return
            if link.exists() and not link.is_symlink():
                raise FileExistsError("something other than a link has that name")
            make_directories(link.parent, self._directory_mode)
            draft = link.with_name(f".{link.name}.new")
            draft.unlink(missing_ok=True)
            draft.symlink_to(path)
            draft.replace(link)
        except OSError as error:
            _log.warning("cannot update the link %s: %s", link, error, extra={"rate_key": "symlink_path"})
