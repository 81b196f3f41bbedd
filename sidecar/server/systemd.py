"""systemd's three protocols: notification, the watchdog and socket activation."""

import logging
import os
import socket
import time

_log = logging.getLogger(__name__)
_FIRST_SOCKET = 3


def notify(*fields: str) -> None:
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.settimeout(0.1)
            channel.sendto("\n".join(fields).encode(), "\0" + address[1:] if address[0] == "@" else address)
    except OSError as error:
        _log.warning("cannot notify systemd at %s: %s", address, error)


def notify_reloading() -> None:
    notify("RELOADING=1", f"MONOTONIC_USEC={time.clock_gettime_ns(time.CLOCK_MONOTONIC) // 1000}")


def watchdog_interval() -> float | None:
    """Seconds between the signs of life that systemd expects, if it does."""
    ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
    return int(os.environ["WATCHDOG_USEC"]) / 2e6 if ours and "WATCHDOG_USEC" in os.environ else None


def inherited_sockets() -> list[socket.socket]:
    if os.environ.get("LISTEN_PID") != str(os.getpid()):
        return []
    sockets = [socket.socket(fileno=_FIRST_SOCKET + index) for index in range(int(os.environ["LISTEN_FDS"]))]
    for inherited in sockets:
        inherited.set_inheritable(False)
        inherited.setblocking(False)
    return sockets
