"""The listeners: sockets, their limits and their security."""
