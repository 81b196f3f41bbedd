"""EPL's join: an event that enters one side meets the present contents of the others."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import Any

from sidecar.engine.context import Context, Event
from sidecar.engine.periods import earliest
from sidecar.engine.sources.base import Arrival, Source, Windowed
from sidecar.engine.sources.choice import build_source
from sidecar.engine.sources.matcher import Matcher, row_bindings
from sidecar.engine.views.base import Update
from sidecar.language.plan import Join

type _Changes = list[tuple[int, Update]]


class Joined(Source):
    """Its events are `(identities of the sides' events, time, the sides' events)`."""

    saved = ("sides", "matcher", "made")

    def __init__(self, context: Context, join: Join, tracks_leaving: bool, shown: bool) -> None:
        """If the contents are `shown`, an outer join's NULL rows come and go with the other sides' events."""
        self._revises = shown and any(step.kind != "inner" for step in join.steps)
        self.sides = tuple(build_source(context, stream) for stream in join.streams)
        self.readers = tuple(reader for side in self.sides for reader in side.readers)
        self.bindings = row_bindings(join.streams, "e[2]")
        self.matcher = Matcher(context, join)
        self._trigger = next(
            (side for side, stream in enumerate(join.streams) if stream.unidirectional), None
        )
        self.transient = self._trigger is not None
        self.retains = not self.transient
        self.removes = tracks_leaving and self.retains
        self.made: list[dict[Hashable, dict[Any, None]]] = [{} for _ in self.sides]
        """For each side's events, the rows to take back when they leave."""

    def push(self, target: str, arrivals: Iterable[Arrival], now: int) -> Iterator[Update]:
        fed = [
            (index, _inserter(side, target, now))
            for index, side in enumerate(self.sides)
            if any(reader.stream.target == target for reader in side.readers)
        ]
        for arrival in arrivals:
            changes = [
                (side, update)
                for (side, insert), event in zip(fed, arrival, strict=True)
                if event and (update := insert(event))
            ]
            if changes and (joined := self._apply(changes, now)):
                yield joined

    def due(self) -> int | None:
        return earliest(*(side.due() for side in self.sides))

    def expire(self, now: int) -> Iterable[Update]:
        due = [
            (index, side)
            for index, side in enumerate(self.sides)
            if (time := side.due()) is not None and time <= now
        ]
        joined = self._apply([(index, update) for index, side in due for update in side.expire(now)], now)
        return (joined,) if joined else ()

    def flush(self, now: int) -> Iterable[Update]:
        joined = self._apply(
            [(index, update) for index, side in enumerate(self.sides) for update in side.flush(now)], now
        )
        return (joined,) if joined else ()

    def horizon(self) -> int | None:
        horizons = [side.horizon() for index, side in enumerate(self.sides) if index != self._trigger]
        # A batch side holds its last batch for a second period.
        return None if None in horizons else 2 * max(filter(None, horizons))

    def _apply(self, changes: _Changes, now: int) -> Update | None:
        matcher, trigger = self.matcher, self._trigger
        leaving: list[Event] = []
        for side, (came, went) in changes:
            if side != trigger:
                for event in came:
                    matcher.add(side, event)
                for event in went:
                    matcher.remove(side, event)
                    if self.removes:
                        leaving += self._take_back(side, event)
        entering: dict[Hashable, Event] = {}
        for side, (came, _) in changes:
            for event in came if trigger in (None, side) else ():
                if side == trigger or event[0] in matcher.members[side]:
                    for row in matcher.rows_with(side, event):
                        identity = tuple([part[0] for part in row])
                        entering[identity] = (identity, now, row)
        if self.removes and self._revises:
            leaving += self._revise(entering, leaving, now)
        if self.removes:
            for identities in entering:
                for made, part in zip(self.made, identities, strict=True):  # type: ignore[call-overload]
                    if part is not None:
                        made.setdefault(part, {})[identities] = None
        return (list(entering.values()), leaving) if entering or leaving else None

    def _revise(self, entering: dict[Any, Event], leaving: list[Event], now: int) -> list[Event]:
        """Brings up to date the rows of every event that has gained or lost a partner."""
        changed = [*entering, *(event[0] for event in leaving)]
        stale: list[Event] = []
        for side, identity in dict.fromkeys(pair for identities in changed for pair in enumerate(identities)):
            if event := self.matcher.members[side].get(identity):
                rows = {tuple([part[0] for part in row]): row for row in self.matcher.rows_with(side, event)}
                made = self.made[side].get(identity, {})
                entering |= {key: (key, now, row) for key, row in rows.items() if key not in made}
                stale += self._retract([key for key in made if key not in rows])
        return stale

    def _take_back(self, side: int, event: Event) -> list[Event]:
        return self._retract(self.made[side].pop(event[0], {}))

    def _retract(self, rows: Collection[Any]) -> list[Event]:
        for identities in rows:
            for made, part in zip(self.made, identities, strict=True):
                if part in made:
                    del made[part][identities]
        return [(identities,) for identities in rows]


def _inserter(side: Source, target: str, now: int) -> Callable[[Event], Update | None]:
    if isinstance(side, Windowed):
        return side.window.insert

    def insert(event: Event) -> Update:
        updates = list(side.push(target, [(event,)], now))
        return [came for update in updates for came in update[0]], [
            went for update in updates for went in update[1]
        ]

    return insert
