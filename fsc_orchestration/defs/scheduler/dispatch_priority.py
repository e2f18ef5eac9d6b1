"""Keeping other ticks out of the dispatcher's way. They share its process, and so its interpreter lock."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event

# Every cron slot falls on a whole minute.
_SECONDS_BEFORE, _SECONDS_AFTER = 1, 8
_clear = Event()
_clear.set()


@contextmanager
def dispatching() -> Iterator[None]:
    _clear.clear()
    try:
        yield
    finally:
        _clear.set()


def shorten_collections() -> None:
    """Call this once the definitions are loaded. A full collection over them would stall a burst."""
    gc.freeze()
    gc.set_threshold(30_000)  # At Python's default, a tick's objects grow old, and set one off.


def wait_for_dispatches() -> None:
    """Around the turn of a minute, wait until its dispatches are out."""
    into_window = (time.time() + _SECONDS_BEFORE) % 60
    _clear.wait(_SECONDS_BEFORE + _SECONDS_AFTER - into_window)
