"""Alerts about what the health sensor cannot report: its database, its processes, and its own silence.

They go straight to the default route, because the outbox is in the ledger and the health sensor sends it.
"""

import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime

import msgspec
from msgspec import Struct

from fsc_orchestration.alerts.delivery import send_directly
from fsc_orchestration.config import Config
from fsc_orchestration.errors import UserError
from fsc_orchestration.health.system_checks import read_sensors
from fsc_orchestration.ledger.database import Ledger, open_ledger
from fsc_orchestration.ledger.outbox import Event
from fsc_orchestration.serve.logs import say
from fsc_orchestration.times import utc_now

SLOWEST_START_SECONDS = 300
# A restart of PostgreSQL is shorter, and the wait for a silent connection is longer.
DATABASE_DOWN_AFTER_SECONDS = 15
# Dagster allows a tick 60 s, and starts the next within 5.
HEALTH_STOPPED_AFTER_SECONDS = 75
_MOST_UNSENT = 100


class Outage(Struct, frozen=True):
    title: str
    detail: str
    recovery_title: str


class _Message(Struct, frozen=True):
    event: Event
    incident: str
    title: str
    body: str = ""


class _Record(Struct):
    recoveries: dict[str, _Message] = {}
    """For each open outage, the message that will end it."""
    unsent: list[_Message] = []


class OutageAlerts:
    """Sends one alert when an outage begins and one when it ends, even if we restart in between."""

    def __init__(self, config: Config) -> None:
        self._config, self._file = config, config.make_home() / "watchdog.json"
        try:
            self._record = msgspec.json.decode(self._file.read_bytes(), type=_Record)
        except OSError, msgspec.DecodeError:
            self._record = _Record()
        self._saved = msgspec.json.encode(self._record)

    @property
    def open_subjects(self) -> list[str]:
        return list(self._record.recoveries)

    def open(self, subject: str, outage: Outage) -> None:
        if subject not in self._record.recoveries:
            incident = f"fsc-{uuid.uuid4().hex}"
            self._record.recoveries[subject] = _Message(Event.RECOVERED, incident, outage.recovery_title)
            self._queue(_Message(Event.OPENED, incident, outage.title, outage.detail))

    def close(self, subject: str) -> None:
        if recovery := self._record.recoveries.pop(subject, None):
            self._queue(recovery)

    def send(self) -> None:
        """Send what is waiting, oldest first. What no sink takes waits for the next call."""
        unsent = self._record.unsent
        while unsent and send_directly(self._config, *msgspec.structs.astuple(unsent[0])):
            del unsent[0]
        if (record := msgspec.json.encode(self._record)) != self._saved:
            with suppress(OSError):  # A full disk may be the very outage.
                self._file.write_bytes(record)
                self._saved = record

    def _queue(self, message: _Message) -> None:
        say(f"{message.title}. {message.body}", "ERROR" if message.event is Event.OPENED else "INFO")
        if self._config.variable("FSC_ALERT_URLS"):
            self._record.unsent = [*self._record.unsent, message][-_MOST_UNSENT:]


class Watchdog:
    def __init__(self, config: Config, clock: Callable[[], float] = time.monotonic) -> None:
        self._config, self._clock, self._alerts = config, clock, OutageAlerts(config)
        self._ledger: Ledger | None = None
        self._heartbeats: dict[str, datetime | None] | None = None
        self._failing_since: float | None = None
        self._health_is_due_by = clock() + SLOWEST_START_SECONDS

    def check(self, failures: Mapping[str, str]) -> None:
        """Look once, and alert on what has changed. `failures` are the supervisor's."""
        self._check_processes(failures)
        self._alerts.send()  # Before the database, which may keep us waiting.
        self._check_ledger()
        self._alerts.send()

    def _check_processes(self, failures: Mapping[str, str]) -> None:
        outages = {f"process {name}": _process_outage(name, failure) for name, failure in failures.items()}
        for subject, outage in outages.items():
            self._alerts.open(subject, outage)
        for subject in self._alerts.open_subjects:
            if subject.startswith("process ") and subject not in outages:
                self._alerts.close(subject)

    def _check_ledger(self) -> None:
        asked_at = self._clock()
        try:
            self._ledger = self._ledger or open_ledger(self._config)
            with self._ledger.write() as db:  # A ledger that is locked can still be read.
                sensors = {sensor.name: sensor.beat for sensor in read_sensors(db, utc_now())}
        except UserError as error:
            self._note_failure(asked_at, str(error))
            return
        # The pool replaces a silent connection without an error, so only the wait shows it.
        if (waited := self._clock() - asked_at) >= DATABASE_DOWN_AFTER_SECONDS:
            self._note_failure(
                asked_at, f"The ledger ({self._ledger.name}) did not answer for {waited:.0f} s."
            )
            return
        self._failing_since = None
        self._alerts.close("database")
        self._check_health({name: beat.worked_at for name, beat in sensors.items()}, sensors["health"].error)

    def _note_failure(self, asked_at: float, why: str) -> None:
        now = self._clock()
        if self._failing_since is None:
            self._failing_since = asked_at
        if now - self._failing_since >= DATABASE_DOWN_AFTER_SECONDS:
            self._alerts.open("database", _database_outage(why))
        # Health cannot run without the ledger, which is not a second outage.
        self._health_is_due_by = max(self._health_is_due_by, now + HEALTH_STOPPED_AFTER_SECONDS)

    def _check_health(self, heartbeats: dict[str, datetime | None], error: str | None) -> None:
        # Only whether a heartbeat has changed counts: its time may be by a clock that is wrong.
        now, last, self._heartbeats = self._clock(), self._heartbeats or heartbeats, heartbeats
        if heartbeats["health"] != last["health"]:
            self._health_is_due_by = now + HEALTH_STOPPED_AFTER_SECONDS
            self._alerts.close("health")
        elif now >= self._health_is_due_by:
            self._alerts.open("health", _health_outage(error))
        elif heartbeats != last:  # Another sensor has run, so the start is over.
            self._health_is_due_by = min(self._health_is_due_by, now + HEALTH_STOPPED_AFTER_SECONDS)


def alert_on_failed_start(config: Config, error: UserError) -> None:
    """Say once, however often we are started again, that the ledger cannot be opened."""
    alerts = OutageAlerts(config)
    alerts.open("database", _database_outage(f"`fsc serve` cannot start. {error}"))
    alerts.send()


def _database_outage(why: str) -> Outage:
    return Outage("The scheduler cannot use its database", why, "The scheduler's database works again")


def _health_outage(error: str | None) -> Outage:
    why = error or "Check that the sensor fsc_health is on in Dagster, and that the disk is not full."
    return Outage(
        "Health checks have stopped",
        f"Until they run again, no failed or missed run sends an alert. {why}",
        "Health checks are running again",
    )


def _process_outage(name: str, failure: str) -> Outage:
    return Outage(
        f"The {name} {failure}, and was restarted",
        "The log of `fsc serve` says more. A recovery follows once it has run for a minute.",
        f"The {name} is running again",
    )
