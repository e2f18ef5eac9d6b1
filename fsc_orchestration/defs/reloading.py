"""Reloading a code location when what its definitions were built from has changed."""

import os
import time
from pathlib import Path
from threading import Thread

from dagster import SensorEvaluationContext

from fsc_orchestration.defs.internals.location import Location

RELOAD_FILE_VARIABLE = "FSC_RELOAD_FILE"
"""Under `fsc serve`, creating this file asks for a new code server."""

# Slots fall on whole minutes. A new server is busy handing out its definitions, and must be done by the next.
_FIRST_SECOND, _LAST_SECOND = 8, 25


class Reloader:
    def __init__(self) -> None:
        self._thread: Thread | None = None
        self._reloaded_for: object = None
        self._has_successor = False

    def request(self, context: SensorEvaluationContext, version: object) -> None:
        """Reload in the background, which can take longer than a tick may. A failed reload is tried again."""
        # A server that cannot reload ignores the request, and is not asked again for the same version.
        if version != self._reloaded_for and not (self._thread and self._thread.is_alive()):
            self._thread = Thread(target=self._reload, args=(Location(context), version), daemon=True)
            self._thread.start()

    def _reload(self, location: Location, version: object) -> None:
        if not (file := os.environ.get(RELOAD_FILE_VARIABLE)):
            time.sleep(seconds_until_quiet(time.time()))
            location.reload()
        elif not self._has_successor:  # If that one is already out of date, it asks for the next.
            Path(file).touch()
            self._has_successor = True
        self._reloaded_for = version


def seconds_until_quiet(timestamp: float) -> float:
    second = timestamp % 60
    return 0 if _FIRST_SECOND <= second <= _LAST_SECOND else (_FIRST_SECOND - second) % 60
