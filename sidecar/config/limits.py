"""The `limits:` section. Limits on what a sender may do belong to its input."""

from sidecar.config.section import Section, Size


class Limits(Section, frozen=True):
    queue_disk: Size = "16GiB"
    dead_letter_size: Size = "256MiB"
    query_memory: Size = "1GiB"
    distinct_tags: int = 100_000
