"""What every part of the config shares."""

import msgspec

type Duration = float | str
"""Seconds, or text such as `500ms`, `90s`, `2 min`, `1h`."""
type Size = int | str
"""Bytes, or text such as `64k`, `256MiB`, `10g`."""


class Section(msgspec.Struct, kw_only=True, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass
