"""Tunes the C library's allocator."""


def keep_freed_blocks() -> None:
    """Having freed a block this large, glibc keeps smaller ones, so each read need not fault in new pages."""
    block = bytes(4 << 20)
    del block
