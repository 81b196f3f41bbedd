"""Which node each shard lives on. A shard's disk is there, so it never moves by itself."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from sidecar.cluster.setups import shard_name
from sidecar.config.cluster import Cluster
from sidecar.store.frames import StateError, sync_path


class Placement(msgspec.Struct, forbid_unknown_fields=True):
    shards: list[str | None] = []
    """Each one's node, by its address. None is the node that `sidecar run` is on."""
    drained: bool = True
    """At the last stop, every shard had handed all that it held to the merger."""

    @classmethod
    def read(cls, path: Path) -> Placement:
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls) if path.exists() else cls()
        except msgspec.DecodeError as error:
            raise StateError(f"{path}: {error}") from None

    def write(self, path: Path) -> None:
        draft = path.with_suffix(".tmp")
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")
        sync_path(draft)
        draft.replace(path)
        sync_path(path.parent)

    def fit(self, options: Cluster, cores: Mapping[str | None, float]) -> None:
        """Drop shards, or add them where the fewest share a core. Raises rather than lose records."""
        kept = [node if options.address else None for node in self.shards[: options.shards]]
        left = [index for index, node in enumerate(self.shards) if kept[index : index + 1] != [node]]
        if left and not self.drained:
            raise StateError(
                f"{shard_name(left[0])} may hold records that the merger lacks, as the cluster did not stop"
                " cleanly. Run and stop it once with its previous cluster: section."
            )
        while len(kept) < options.shards:
            # The merger counts as one on the node that is None.
            kept.append(min(cores, key=lambda node: (kept.count(node) + 1 + (node is None)) / cores[node]))
        self.shards, self.drained = kept, False
