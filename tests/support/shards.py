"""Shards and their merger in one process, with no Ray and no disk, under a simulated clock."""

from sidecar.cluster.merger import MergerPipeline
from sidecar.cluster.messages import Consignment, Roster, Tick, encode
from sidecar.cluster.shard import ShardPipeline
from sidecar.records.chunk import Chunk
from tests.support.pipeline import rules


class Shards:
    """With `restoring`, every part is rebuilt from its snapshot at each tick."""

    def __init__(self, config, count=3, start=0, restoring=False):
        self.results, self.parcels, self.rejections, self.shipped = [], [], [], []
        self.away, self._disks = set(), [f"disk {index}" for index in range(count)]
        self._restoring, self._shelf = restoring, {}
        self.merger = MergerPipeline(self._shelf)
        self.shards = [ShardPipeline() for _ in range(count)]
        self._outboxes, self._numbers = [[] for _ in range(count)], [0] * count
        self.apply(config, start)
        self._keep(self.merger.hear(encode(Roster(count)), start))

    def apply(self, config, now):
        self._keep(self.merger.apply(rules(config), now))
        for index, shard in enumerate(self.shards):
            self._queue(index, shard.apply(rules(config), now))

    def send(self, index, now, tag, records, time=None):
        shard = self.shards[index]
        chunk = Chunk.of_events(tag, [(now if time is None else time, record) for record in records])
        self._queue(index, shard.process(shard.admit(chunk, now), now))

    def tick(self, now, everything=False):
        """Each consignment comes twice, as after a lost reply."""
        for index, shard in enumerate(self.shards):
            self._queue(index, shard.hear(encode(Tick(everything)), now))
            if index not in self.away:
                parcels, self._outboxes[index] = self._outboxes[index], []
                self.shipped += parcels
                for _ in range(2):
                    self._keep(self.merger.hear(encode(Consignment(index, self._disks[index], parcels)), now))
                shard.hear(encode(self.merger.advice()), now)
        if self._restoring:
            self.merger = _restored(self.merger, MergerPipeline(self._shelf))
            self.shards = [_restored(shard, ShardPipeline()) for shard in self.shards]

    def replace_disk(self, index, now):
        self.shards[index] = ShardPipeline()
        self.shards[index].apply(self.merger.rules, now)
        self._outboxes[index], self._numbers[index], self._disks[index] = [], 0, f"new disk {index}"

    def rows(self):
        return [(result.time, result.query, row) for result in self.results for row in result.rows]

    def _queue(self, index, effects):
        self.rejections += effects.rejections
        for _, parcel in effects.parcels:
            self._numbers[index] = parcel.sequence = self._numbers[index] + 1
            self._outboxes[index].append(parcel)

    def _keep(self, effects):
        self.results += effects.results
        self.parcels += effects.parcels
        self.rejections += effects.rejections


def _restored(old, new):
    new.restore(old.snapshot())
    return new
