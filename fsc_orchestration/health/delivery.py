"""Sending the outbox through Apprise. An alert is marked only after its sink took it, so none is lost."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from datetime import datetime, timedelta

from sqlalchemy import Connection

from fsc_orchestration.config import Config
from fsc_orchestration.health.digests import Message, digests, is_an_end, one_by_one
from fsc_orchestration.health.sinks import DEFAULT_ROUTE, Sink, all_sinks, sinks_of, without_secrets
from fsc_orchestration.ledger import outbox
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.outbox import Alert, Backlog, Event
from fsc_orchestration.text import defused
from fsc_orchestration.times import utc_now

_FIRST_BACK_OFF, _LONGEST_BACK_OFF = timedelta(seconds=4), timedelta(minutes=1)
_WAIT_SECONDS = 1
_TONES = {
    Event.OPENED: "failure",
    Event.REMINDER: "failure",
    Event.RECOVERED: "success",
    Event.NOTICE: "info",
    Event.LAPSED: "success",
}

_log = logging.getLogger(__name__)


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
        if not _is_understood(sink):
            yield f"{sink.label} is not an Apprise URL. For a plain webhook, write jsons://HOST/PATH."


def _is_understood(sink: Sink) -> bool:
    from apprise import Apprise

    hide_urls_from_logs()
    return bool(Apprise().add(sink.url))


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


def send(sink: Sink, message: Message) -> bool:
    if message.event is Event.LAPSED and not sink.keeps_incidents:
        return True
    from apprise import Apprise, NotifyFormat

    hide_urls_from_logs()
    url = sink.url
    if sink.keeps_incidents:
        action = "resolve" if is_an_end(message) else "trigger"
        url += f"{'&' if '?' in url else '?'}action={action}&dedup={message.incident}"
    services = Apprise()
    return services.add(url) and bool(
        services.notify(
            title=defused(message.title),
            body=defused(message.body or message.title),
            notify_type=_TONES[message.event],
            body_format=NotifyFormat.TEXT,
        )
    )


def hide_urls_from_logs() -> None:
    """Both libraries log the paths that they ask for, and a webhook's path is its password."""
    logging.getLogger("apprise").disabled = True
    logging.getLogger("urllib3").setLevel(logging.ERROR)


class Courier:
    """Gives each sink a thread of its own, so that a dead one holds up neither the others nor the tick."""

    def __init__(self, ledger: Ledger, config: Config, clock: Callable[[], datetime], pool: Executor) -> None:
        self._ledger, self._config, self._clock, self._pool = ledger, config, clock, pool
        self._sending: dict[Sink, Future[None]] = {}
        self._failing: dict[Sink, tuple[datetime, timedelta]] = {}
        """When to try each again, and how long a pause that makes."""
        self._stalled: tuple[Backlog, set[Sink]] | None = None
        """While this holds there is nothing to try, and a long outbox need not be read."""

    @property
    def is_failing(self) -> bool:
        return bool(self._failing)

    def run(self, backlog: Backlog) -> None:
        for sink in [sink for sink, future in self._sending.items() if future.done()]:
            self._sending.pop(sink).result()
        if not backlog.count:
            self._failing.clear()
            return
        now = self._clock()
        resting = {sink for sink, (retry_at, _) in list(self._failing.items()) if now < retry_at}
        if self._stalled == (backlog, resting):
            return
        with self._ledger.read() as db:
            waiting = outbox.waiting(db)
        owed = self._owed(waiting).keys()
        self._stalled = (backlog, resting) if owed and owed <= resting else None
        started = {
            sink: self._pool.submit(self._deliver, sink) for sink in owed - resting - self._sending.keys()
        }
        self._sending |= started
        if self._finished(waiting):  # The URL that they were waiting for has been taken out.
            with self._ledger.write() as db:
                self._remove_finished(db)
        wait(started.values(), _WAIT_SECONDS)

    def _deliver(self, sink: Sink) -> None:
        with self._ledger.turn(f"alerts-{sink.fingerprint}") as is_ours:
            if not is_ours:
                return
            with self._ledger.read() as db:
                waiting = self._owed(outbox.waiting(db)).get(sink, [])
            for message in one_by_one(waiting) if sink.keeps_incidents else digests(waiting):
                if not send(sink, message):
                    self._back_off(sink)
                    return
                with self._ledger.write() as db:
                    outbox.mark_sent(db, message.alerts, sink.fingerprint)
                    self._remove_finished(db)
            self._failing.pop(sink, None)

    def _back_off(self, sink: Sink) -> None:
        if sink not in self._failing:
            _log.warning("%s did not take an alert. It stays in the outbox, and is tried again.", sink.label)
        pause = (
            min(self._failing[sink][1] * 2, _LONGEST_BACK_OFF) if sink in self._failing else _FIRST_BACK_OFF
        )
        self._failing[sink] = self._clock() + pause, pause

    def _routes(self, waiting: Sequence[Alert]) -> dict[str, dict[str, Sink]]:
        routes = {alert.route for alert in waiting}
        return {route: {sink.fingerprint: sink for sink in sinks_of(self._config, route)} for route in routes}

    def _owed(self, waiting: Sequence[Alert]) -> dict[Sink, list[Alert]]:
        routes = self._routes(waiting)
        owed: dict[Sink, list[Alert]] = {}
        for alert in waiting:
            for fingerprint, sink in routes[alert.route].items():
                if fingerprint not in alert.sent_to:
                    owed.setdefault(sink, []).append(alert)
        return owed

    def _finished(self, waiting: Sequence[Alert]) -> list[int]:
        routes = self._routes(waiting)
        return [
            alert.id for alert in waiting if alert.sent_to and alert.sent_to >= routes[alert.route].keys()
        ]

    def _remove_finished(self, db: Connection) -> None:
        outbox.remove(db, self._finished(outbox.waiting(db)))
