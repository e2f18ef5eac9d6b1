"""Delivering the outbox to its sinks, and pinging the dead man's switch."""

import logging
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from datetime import datetime, timedelta

import requests
from msgspec import Struct

from fsc_orchestration.alerts.messages import Message, batches, fallbacks, message_for
from fsc_orchestration.alerts.sinks import (
    DEFAULT_ROUTE,
    Sink,
    all_sinks,
    hide_urls_from_logs,
    send,
    sinks_of,
    without_secrets,
)
from fsc_orchestration.config import Config
from fsc_orchestration.ledger import outbox
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.outbox import Alert, Backlog, Event
from fsc_orchestration.times import LONG_AGO, utc_now

_FIRST_BACK_OFF, _LONGEST_BACK_OFF = timedelta(seconds=4), timedelta(minutes=1)
_WAIT_SECONDS = 1
# Apprise does not say why a message failed, so only further tries tell a refused one from a dead sink.
_FAILURES_OF_A_DEAD_SINK, _FAILURES_BEFORE_FALLBACK = 3, 4

_log = logging.getLogger(__name__)

EVERY = timedelta(seconds=30)
_TIMEOUT_SECONDS = 10


def routing_gaps(config: Config) -> Iterator[str]:
    """Say which alerts would not go where they are meant to. Nothing is sent."""
    sinks = all_sinks(config)
    if not sinks_of(config, DEFAULT_ROUTE):
        lost = "of a bad token, an outage or whatever has no route" if sinks else "when something fails"
        yield f"{DEFAULT_ROUTE} is not set, so nobody will be told {lost}."
    for name, variable in config.alerts.routes.items():
        if not config.variable(variable):
            yield f'{variable} is not set, so the route "{name}" gets no alerts.'
    for sink in sinks:
        if not sink.is_understood:
            yield f"{sink.label} is not an Apprise URL. For a plain webhook, write jsons://HOST/PATH."


def send_test_alert(config: Config) -> list[tuple[str, bool]]:
    """Try every sink, and give each one's label and whether it took the alert."""
    name, title = f"fsc-test-{utc_now():%Y%m%d%H%M%S}", "Test alert from fsc-orchestration"
    test, end = (Message(event, title, "Nothing is wrong.", name) for event in (Event.NOTICE, Event.LAPSED))
    return [(sink.label, send(sink, test) and send(sink, end)) for sink in all_sinks(config)]


def send_directly(config: Config, event: Event, incident: str, title: str, body: str = "") -> bool:
    """Send one message to the default route without the ledger, for when that cannot be used.

    `incident` pairs a recovery with its opening. Returns whether any sink took it; nothing is retried.
    """
    message = Message(event, without_secrets(title, config), without_secrets(body, config), incident)
    with ThreadPoolExecutor() as pool:
        return any(list(pool.map(lambda sink: send(sink, message), sinks_of(config, DEFAULT_ROUTE))))


class _Retry(Struct, frozen=True):
    """What a sink has failed to take, and when to try again."""

    at: datetime
    pause: timedelta
    failures: Counter[int]
    """For each alert that waits for the sink, by id."""


class _SharedTurn:
    """One turn for all of a process's sending threads. On PostgreSQL a turn takes a connection."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._lock, self._turn, self._holders = ledger, threading.Lock(), ExitStack(), 0

    def join(self) -> bool:
        """Returns False while another process is sending. True obliges the caller to `leave`."""
        with self._lock:
            if self._holders or self._turn.enter_context(self._ledger.turn("alerts")):
                self._holders += 1
            else:
                self._turn.close()
            return self._holders > 0

    def leave(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._turn.close()


class AlertSender:
    """Gives each sink a thread of its own, so that a dead one holds up neither the others nor the tick."""

    def __init__(self, ledger: Ledger, config: Config, clock: Callable[[], datetime], pool: Executor) -> None:
        self._ledger, self._config, self._clock, self._pool = ledger, config, clock, pool
        self._turn = _SharedTurn(ledger)
        self._sending: dict[Sink, Future[None]] = {}
        self._retries: dict[Sink, _Retry] = {}
        self._stalled: tuple[Backlog, set[Sink]] | None = None
        """While this holds there is nothing to try, and a long outbox need not be read."""

    @property
    def is_failing(self) -> bool:
        return bool(self._retries)

    def run(self, backlog: Backlog) -> None:
        for sink in [sink for sink, future in self._sending.items() if future.done()]:
            self._sending.pop(sink).result()
        if not backlog.count:
            self._retries.clear()
            return
        now, retries = self._clock(), dict(self._retries)
        # The lower bound ends a pause when the clock is set back.
        resting = {sink for sink, retry in retries.items() if retry.at - retry.pause <= now < retry.at}
        if self._stalled == (backlog, resting) or not self._turn.join():
            return
        try:
            owed = self._read_outbox()
            # A new alert does not wait for the pause: the sink may have refused only the old ones.
            due = [
                sink
                for sink, alerts in owed.items()
                if sink not in resting or any(alert.id not in retries[sink].failures for alert in alerts)
            ]
            self._stalled = (backlog, resting) if owed and not due else None
            started = {sink: self._start(sink, owed[sink]) for sink in due if sink not in self._sending}
            self._sending |= started
        finally:
            self._turn.leave()
        wait(started.values(), _WAIT_SECONDS)

    def _read_outbox(self) -> dict[Sink, list[Alert]]:
        """Give each sink's alerts, and remove those whose last sink has been taken out of their route."""
        with self._ledger.read() as db:
            waiting = outbox.waiting(db)
        routes = {route: sinks_of(self._config, route) for route in {alert.route for alert in waiting}}
        owed: dict[Sink, list[Alert]] = {}
        finished = []
        for alert in waiting:
            lacking = [sink for sink in routes[alert.route] if sink.fingerprint not in alert.sent_to]
            for sink in lacking:
                owed.setdefault(sink, []).append(alert)
            if alert.sent_to and not lacking:
                finished.append(alert.id)
        if finished:
            with self._ledger.write() as db:
                outbox.remove(db, finished)
        return owed

    def _start(self, sink: Sink, waiting: Sequence[Alert]) -> Future[None]:
        def deliver() -> None:
            try:
                self._deliver(sink, waiting)
            finally:
                self._turn.leave()

        self._turn.join()
        return self._pool.submit(deliver)

    def _deliver(self, sink: Sink, waiting: Sequence[Alert]) -> None:
        """An alert that fails holds up only the later ones of its own subject."""
        before = self._retries[sink].failures if sink in self._retries else Counter[int]()
        failures = Counter({alert.id: before[alert.id] for alert in waiting})
        waiting = _least_failed_first(waiting, failures)
        queue = deque(([alert] for alert in waiting) if sink.keeps_incidents else batches(waiting))
        held: set[str] = set()
        failed_in_a_row = 0
        while queue and failed_in_a_row < _FAILURES_OF_A_DEAD_SINK:
            if not (batch := [alert for alert in queue.popleft() if alert.subject not in held]):
                continue
            message, failed_before = message_for(batch), max(failures[alert.id] for alert in batch)
            may_fall_back = not message.digest_of and failed_before >= _FAILURES_BEFORE_FALLBACK
            if send(sink, message) or (may_fall_back and _send_fallback(sink, message)):
                self._mark_sent(sink, batch)
                for alert in batch:
                    del failures[alert.id]
                failed_in_a_row = 0
                continue
            failures.update(alert.id for alert in batch)
            failed_in_a_row += 1
            if message.digest_of and failed_before:
                queue.extendleft([alert] for alert in reversed(batch))
            else:
                held.update(alert.subject for alert in batch)
        if failures:
            self._back_off(sink, failures)
        else:
            self._retries.pop(sink, None)

    def _mark_sent(self, sink: Sink, batch: Sequence[Alert]) -> None:
        routes = {route: sinks_of(self._config, route) for route in {alert.route for alert in batch}}
        needed = {alert.id: {each.fingerprint for each in routes[alert.route]} for alert in batch}
        with self._ledger.write() as db:
            sent_to = outbox.mark_sent(db, list(needed), sink.fingerprint)
            outbox.remove(db, [alert for alert, sinks in sent_to.items() if sinks >= needed[alert]])

    def _back_off(self, sink: Sink, failures: Counter[int]) -> None:
        last = self._retries.get(sink)
        if not last:
            _log.warning("%s did not take an alert. It stays in the outbox, and is tried again.", sink.label)
        pause = min(last.pause * 2, _LONGEST_BACK_OFF) if last else _FIRST_BACK_OFF
        self._retries[sink] = _Retry(self._clock() + pause, pause, failures)


def _least_failed_first(waiting: Sequence[Alert], failures: Counter[int]) -> list[Alert]:
    """Sort by subject, so that each one's alerts keep their order."""
    by_subject = Counter[str]()
    for alert in waiting:
        by_subject[alert.subject] += failures[alert.id]
    return sorted(waiting, key=lambda alert: by_subject[alert.subject])


def _send_fallback(sink: Sink, refused: Message) -> bool:
    if not any(send(sink, message) for message in fallbacks(refused)):
        return False
    # The sink may have been down until this moment, and would now take the whole.
    if not send(sink, refused):
        _log.warning('%s refused the alert "%s", and took a shorter one.', sink.label, refused.title)
    return True


class Heartbeat:
    def __init__(self, config: Config, pool: Executor) -> None:
        self._url, self._pool = config.variable("FSC_HEARTBEAT_URL"), pool
        self._last = LONG_AGO
        self._pinging: Future[None] | None = None

    def ping(self, now: datetime) -> None:
        if self._url and abs(now - self._last) >= EVERY and (self._pinging is None or self._pinging.done()):
            self._last, self._pinging = now, self._pool.submit(_ping, self._url)


def _ping(url: str) -> None:
    hide_urls_from_logs()
    try:
        with requests.get(url, timeout=_TIMEOUT_SECONDS, stream=True) as response:
            response.raise_for_status()
    except requests.RequestException as error:
        # The error's own text quotes the URL.
        _log.warning("FSC_HEARTBEAT_URL did not take a ping (%s).", type(error).__name__)
