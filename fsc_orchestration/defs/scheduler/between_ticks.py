"""Going on with a sensor's work between its ticks, which Dagster sets 5 seconds apart."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

_NEXT_TICK_WITHIN_SECONDS = 7


class BetweenTicks:
    """Calls `step` in a thread of its own, but only while the sensor is on and its ticks succeed.

    `step` returns the seconds until it wants its next call, or None to wait for `wake`.
    """

    def __init__(self, name: str, step: Callable[[], float | None]) -> None:
        self._step, self._woken = step, Event()
        self._allowed_until = 0.0
        self._error: Exception | None = None
        Thread(target=self._loop, name=name, daemon=True).start()

    def wake(self) -> None:
        self._woken.set()

    @contextmanager
    def tick(self) -> Iterator[None]:
        """Wrap a tick. It fails with the thread's last error, so that health and the UI show that."""
        if time.monotonic() < self._allowed_until:
            self._allowed_until = float("inf")
        try:
            yield
            error, self._error = self._error, None
            if error:
                raise error
        except BaseException:
            self._allowed_until = 0.0
            raise
        self._allowed_until = time.monotonic() + _NEXT_TICK_WITHIN_SECONDS
        self.wake()

    def _loop(self) -> None:
        seconds: float | None = None
        while True:
            self._woken.wait(seconds)
            self._woken.clear()
            try:
                seconds = self._step() if time.monotonic() < self._allowed_until else None
            except Exception as error:
                self._error, seconds = error, None
