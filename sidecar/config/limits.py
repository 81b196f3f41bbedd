"""The `limits:` section. Limits on what a sender may do belong to its input."""

from typing import Annotated

import msgspec

from sidecar.config.section import Duration, Section, Size

type Positive = Annotated[int, msgspec.Meta(gt=0)]


class Limits(Section, frozen=True):
    queue_disk: Size = "16GiB"
    """Undelivered rows of all outputs together. When it is spent, senders are made to wait."""
    dead_letter_size: Size = "256MiB"
    """The dead-letter file and its one predecessor together."""
    fetch_pool: Size = "64MiB"
    """Results that wait for the API's fetch calls."""
    remembered_chunks: Positive = 200_000
    """A resend is recognised if its chunk is among at least this many of the latest."""
    checkpoint_interval: Duration = "1 min"
    """The longest wait for a checkpoint. Load brings them sooner."""
    query_memory: Size = "1GiB"
    distinct_tags: Positive = 100_000
