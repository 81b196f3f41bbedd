"""Adds a window's panes together, keeping sums that the next windows can use again."""

from collections.abc import Callable
from math import isqrt

from sidecar.engine.codegen.grouping import Groups

_FEWEST_FOR_BLOCKS = 64


class PaneMerger:
    """What it keeps is only a cache: the same panes are added in the same order after a restore."""

    def __init__(
        self,
        add_pane: Callable[[Groups, int], None],
        merge: Callable[[Groups, Groups], None],
        cumulative: bool,
    ) -> None:
        self._add_pane, self._merge, self._cumulative = add_pane, merge, cumulative
        self._running: tuple[int, Groups] | None = None
        """The last cumulative window, and its last pane."""
        self._blocks: dict[range, Groups] = {}

    def changed(self, pane: int) -> None:
        if self._running and pane <= self._running[0]:
            self._running = None
        self._blocks = {block: groups for block, groups in self._blocks.items() if pane not in block}

    def merged(self, panes: range) -> Groups:
        if not self._cumulative:
            return self._in_blocks(panes) if len(panes) >= _FEWEST_FOR_BLOCKS else self._added({}, panes)
        groups: Groups = {}
        if self._running and self._running[0] in panes[:-1]:
            panes, groups = range(self._running[0] + 1, panes.stop), self._running[1]
        self._running = panes[-1], self._added(groups, panes)
        return groups

    def _in_blocks(self, panes: range) -> Groups:
        """A window of n panes takes about 2√n merges."""
        size = isqrt(len(panes))
        starts = range(panes.start + -panes.start % size, panes.stop - size + 1, size)
        blocks = [range(start, start + size) for start in starts]
        self._blocks = {
            block: self._blocks[block] if block in self._blocks else self._added({}, block)
            for block in blocks
        }
        groups = self._added({}, range(panes.start, starts[0]))
        for block in self._blocks.values():
            self._merge(groups, block)
        return self._added(groups, range(blocks[-1].stop, panes.stop))

    def _added(self, groups: Groups, panes: range) -> Groups:
        for pane in panes:
            self._add_pane(groups, pane)
        return groups
