"""Tunes the C library's allocator."""

from functools import cache


@cache  # Once is enough, and a second block would come from the heap and be zeroed.
def keep_freed_blocks() -> None:
    """Having freed a block this large, glibc keeps smaller ones, so each read need not fault in new pages."""
    block = bytes(4 << 20)
    del block
