"""Stops a plugin's call that hangs, at the cost of one system call per tick and none per call.

A call arms an alarm if none is pending. When the alarm finds the same call still running after its
timeout, it raises inside that call. Python delivers signals to the main thread only.
"""

import atexit
import logging
import signal
import threading
from collections.abc import Callable
from time import monotonic
from typing import Any

TICK = 0.1
REST = 60.0
"""Seconds for which a call site that hung gives NULL without being called."""

_log = logging.getLogger("sidecar")


class _Interrupted(BaseException):
    """Not an Exception, so that a plugin's own `except Exception` lets it through."""


class _Alarm:
    def __init__(self) -> None:
        self.pending = False
        self.calls = 0
        self.timeout: float | None = None  # of the running call
        self._seen_call, self._seen_at = 0, 0.0
        atexit.register(self._cancel)  # an alarm after the handler is gone would kill the process

    def arm(self) -> None:
        if threading.current_thread() is threading.main_thread():
            self.pending = True
            signal.signal(signal.SIGALRM, self._ring)
            signal.setitimer(signal.ITIMER_REAL, TICK)

    def _cancel(self) -> None:
        if self.pending:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _ring(self, *_: object) -> None:
        if self.timeout is None:
            self.pending = False
            return
        signal.setitimer(signal.ITIMER_REAL, TICK)
        if self.calls != self._seen_call:
            self._seen_call, self._seen_at = self.calls, monotonic()
        elif monotonic() - self._seen_at >= self.timeout:
            raise _Interrupted


_alarm = _Alarm()


def watched(name: str, implementation: Callable[..., Any], timeout: float) -> Callable[..., Any]:
    """`implementation`, raising TimeoutError where it would hang. Its first failure is logged."""
    resting_until = 0.0
    has_failed = False

    def call(*arguments: Any) -> Any:
        nonlocal resting_until, has_failed
        if resting_until and monotonic() < resting_until:
            raise TimeoutError
        _alarm.calls += 1
        try:
            try:
                _alarm.timeout = timeout
                if not _alarm.pending:
                    _alarm.arm()
                return implementation(*arguments)
            finally:
                _alarm.timeout = None
        except _Interrupted:
            resting_until = monotonic() + REST
            _log.warning(
                "function %s ran for over %g s, and gives NULL for the next %g s", name, timeout, REST
            )
            raise TimeoutError from None
        except (Exception, SystemExit) as error:
            if not has_failed:
                has_failed = True
                # The exception's message may quote a record, so only its type and place are logged.
                _log.warning("function %s raised %s at %s", name, type(error).__name__, _place(error))
            raise ValueError(f"{name} failed") from error

    return call


def _place(error: BaseException) -> str:
    import traceback

    frames = traceback.extract_tb(error.__traceback__, limit=2)
    return f"{frames[-1].filename}:{frames[-1].lineno}"
