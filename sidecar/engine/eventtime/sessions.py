"""Session windows. Records fold into bursts, from which the sessions follow whatever the order of arrival."""

from collections.abc import Hashable, Iterator
from heapq import heappop, heappush
from itertools import groupby
from operator import itemgetter
from typing import Any

from sidecar.engine.codegen.code import stream_bindings
from sidecar.engine.codegen.expressions import compile_function
from sidecar.engine.codegen.grouping import Groups
from sidecar.engine.codegen.lines import arrange
from sidecar.engine.context import Context, Event
from sidecar.engine.emission import Emission
from sidecar.engine.eventtime.intake import LONGEST_DELAY
from sidecar.engine.eventtime.ledger import Archive, Sent
from sidecar.engine.eventtime.sliced import SLICE, Parcels, Sliced, slice_of
from sidecar.engine.folder import Folder
from sidecar.language.plan import EventWindow, Selection, Stream
from sidecar.language.tree import Op

type Burst = list[Any]
"""`[first time, last time, groups, origin]`: records that no other record could part.

A row that may be revised is a burst of its own, with its key as the origin.
"""
type Session = tuple[int, Hashable, list[Burst]]
"""Its end, its group's key, and its bursts in order."""


class Sessions(Sliced):
    saved = (*Sliced.saved, "bursts", "origins", "timers", "queue", "closed", "starts")

    def __init__(self, context: Context, selection: Selection, stream: Stream, window: EventWindow) -> None:
        super().__init__(context, [stream], 0)
        self._selection, self._timeout, self._longest = selection, window.hop, window.size
        self._folder = Folder(context, selection, stream)
        self._fold = self._folder.event_folder()
        keys = [Op("group key", (key,)) for key in selection.keys]
        self._key = compile_function(
            context,
            stream_bindings(stream, "e"),
            lambda c: f"({', '.join(c.value(key).text for key in keys)})",
            "key",
        )
        self.bursts: dict[Hashable, list[Burst]] = {}
        self.origins: dict[str, list[Hashable]] = {}
        """The groups in which each revisable row has an open burst."""
        self.timers: dict[int, dict[Hashable, None]] = {}
        """By slice, the groups in which a session may end."""
        self.queue: list[int] = []
        self.closed = Archive(context, "sessions")
        self.starts: dict[int, int] = {}
        """By slice, when the earliest of the sessions that ended in it began."""

    def hold(self, number: int, parcels: Parcels) -> None:
        for (_, name), events in parcels.items():
            origin = name if isinstance(name, str) else None
            for key in self.origins.pop(origin, ()) if origin else ():
                self.bursts[key] = [burst for burst in self.bursts.get(key, ()) if burst[3] != origin]
            for event in events:
                self._add(event, origin)

    def next_slice(self) -> int | None:
        return self.queue[0] if self.queue else None

    def run_slice(self, number: int) -> list[Emission]:
        ended = self._close(self.timers.pop(heappop(self.queue)), number + 1)
        return self._publish(number, ended) if ended else []

    def revise(self, late: dict[int, Parcels], frontier: int) -> list[Emission]:
        """Reopen the sessions that the late records could touch, add the records, and close them again."""
        changed = [
            (number, name, events)
            for number, parcels in late.items()
            for (_, name), events in parcels.items()
        ]
        origins = {name for _, name, _ in changed if isinstance(name, str)}
        earliest = min(late)
        scopes = {number: self.closed.get(number) for number in self.starts if number >= earliest}
        keys = {self._key(event): None for _, _, events in changed for event in events}
        sent: list[Session] = [session for sessions in scopes.values() for session in sessions]
        keys |= {key: None for _, key, bursts in sent if any(burst[3] in origins for burst in bursts)}
        keys |= {key: None for origin in sorted(origins) for key in self.origins.get(origin, ())}
        for _, key, bursts in sent:
            for burst in bursts if key in keys else ():
                self._insert(key, burst)
        for number, parcels in late.items():
            self.hold(number, parcels)
        while self.queue and self.queue[0] < frontier:
            del self.timers[heappop(self.queue)]
        fresh = {
            number: list(run)
            for number, run in groupby(self._close(keys, frontier), lambda s: slice_of(s[0]))
        }
        emissions = []
        for number in sorted({*scopes, *fresh}):
            others = [session for session in scopes.get(number, ()) if session[1] not in keys]
            if number in fresh or len(others) < len(scopes[number]):
                emissions += self._publish(number, sorted(others + fresh.get(number, []), key=itemgetter(0)))
        return emissions

    def forget(self, number: int) -> None:
        self.closed.drop(number)
        self.ledger.expired.add(slice_of(self.starts.pop(number) - self._timeout), number + 1)

    def horizon(self) -> int | None:
        return 2 * self._longest + LONGEST_DELAY if self._longest else None

    def discard(self) -> None:
        super().discard()
        self.closed.clear()

    def _add(self, event: Event, origin: str | None) -> None:
        key, time, timeout, longest = self._key(event), event[1], self._timeout, self._longest
        burst = bursts[-1] if (bursts := self.bursts.get(key)) else None
        # A long session is cut only at multiples of its longest duration, so a burst stays between two.
        if (
            burst
            and not (origin or burst[3])
            and burst[0] - timeout < time < burst[1] + timeout
            and (not longest or time // longest == burst[0] // longest)
        ):
            burst[0], burst[1] = min(burst[0], time), max(burst[1], time)
        else:
            self._insert(key, burst := [time, time, {}, origin])
        self._fold((event,), burst[2])

    def _insert(self, key: Hashable, burst: Burst) -> None:
        self.bursts.setdefault(key, []).append(burst)
        if burst[3]:
            self.origins.setdefault(burst[3], []).append(key)
        cut = (burst[0] // self._longest + 1) * self._longest if self._longest else burst[0] + self._timeout
        self._arm(key, min(burst[0] + self._timeout, cut))

    def _arm(self, key: Hashable, time: int) -> None:
        if (number := slice_of(time)) not in self.timers:
            heappush(self.queue, number)
        self.timers.setdefault(number, {})[key] = None

    def _close(self, keys: dict[Hashable, None], until: int) -> list[Session]:
        ended: list[Session] = []
        for key in keys:
            remaining: list[Burst] = []
            for end, bursts in self._sessions(self.bursts.pop(key, [])):
                if end < until * SLICE:
                    ended.append((end, key, bursts))
                    for burst in bursts:
                        self.origins.pop(burst[3], None)
                else:
                    self._arm(key, end)
                    remaining += bursts
            if remaining:
                self.bursts[key] = remaining
        return sorted(ended, key=itemgetter(0))

    def _sessions(self, bursts: list[Burst]) -> Iterator[tuple[int, list[Burst]]]:
        session: list[Burst] = []
        end = 0
        for burst in sorted(bursts, key=itemgetter(0)):
            if session and burst[0] >= end:
                yield end, session
                session = []
            end = max(end, burst[1] + self._timeout) if session else burst[1] + self._timeout
            session.append(burst)
            if self._longest:
                end = min(end, -(-(session[0][0] + self._longest) // self._longest) * self._longest)
        if session:
            yield end, session

    def _publish(self, number: int, sessions: list[Session]) -> list[Emission]:
        context, rows = self.context, list[Sent]()
        for end, run in groupby(sessions, itemgetter(0)):
            lines = []
            for _, _, bursts in run:
                groups: Groups = {}
                for burst in bursts:
                    self._folder.merge(groups, burst[2])
                context.window_start, context.window_end = bursts[0][0], end
                lines += self._folder.unarranged(groups)
            rows += [(end, key, row) for key, _, row in arrange(self._selection, lines)]
        if not context.settings.bounded:
            self.closed.put(number, sessions)
        self.starts[number] = min((bursts[0][0] for _, _, bursts in sessions), default=number * SLICE)
        return self.ledger.publish(number, rows, ends_window=True)
