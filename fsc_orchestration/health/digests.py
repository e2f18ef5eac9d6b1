"""Which of the waiting alerts make a sink's next message, and how that reads."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from fsc_orchestration.ledger.outbox import Alert, Event

# Discord takes 2,000 characters, and PagerDuty 1,024 of a single alert.
LONGEST_DIGEST = 1_700
_HEADINGS = {
    Event.OPENED: "{} new incidents",
    Event.REMINDER: "{} incidents are still open",
    Event.RECOVERED: "{} incidents have ended",
    Event.NOTICE: "{} notices",
    Event.LAPSED: "{} notices have lapsed",
}
_ENDS = (Event.RECOVERED, Event.LAPSED)


class Message(Struct, frozen=True):
    event: Event
    title: str
    body: str
    incident: str
    alerts: tuple[int, ...] = ()


def digests(waiting: Sequence[Alert]) -> Iterator[Message]:
    """Join alerts of one kind. An incident's own alerts keep their order, so its end never comes first."""
    while waiting:
        event, blocked = waiting[0].event, set()
        batch, rest = [], []
        for alert in waiting:
            if alert.event is event and alert.incident not in blocked:
                batch.append(alert)
            else:
                blocked.add(alert.incident)
                rest.append(alert)
        yield _digest(batch)
        waiting = rest


def one_by_one(waiting: Sequence[Alert]) -> Iterator[Message]:
    """For a sink that keeps incidents itself, and resolves each by its name."""
    return (_digest([alert]) for alert in waiting)


def is_an_end(message: Message) -> bool:
    return message.event in _ENDS


def _digest(batch: Sequence[Alert]) -> Message:
    latest = list({alert.incident: alert for alert in batch}.values())
    first, ids = latest[0], tuple(alert.id for alert in batch)
    if len(latest) == 1:
        return Message(first.event, first.title, first.body, first.incident, ids)
    return Message(
        first.event, _HEADINGS[first.event].format(len(latest)), _body(latest), first.incident, ids
    )


def _body(alerts: Sequence[Alert]) -> str:
    """Name as many as fit. What room is left goes to details, from the top."""
    parts, room = [], LONGEST_DIGEST
    for alert in alerts:
        if len(alert.title) + 2 > room:
            break
        parts.append(alert.title)
        room -= len(alert.title) + 2
    if unnamed := len(alerts) - len(parts):
        # So many failing at once likely have one cause, which the first will show.
        shown = parts[1 : len(parts) // 3]
        rest = f"and {unnamed + len(parts) - len(shown) - 1} more. `fsc status` lists them all."
        return "\n".join([alerts[0].title, alerts[0].body[: LONGEST_DIGEST * 2 // 3], "", *shown, rest])
    for position, alert in enumerate(alerts):
        body = alert.body if len(alert.body) < room else _link_in(alert.body)
        if body and len(body) < room:
            parts[position] += f"\n{body}"
            room -= len(body) + 1
    return "\n\n".join(parts)


def _link_in(body: str) -> str:
    return next((line for line in body.splitlines() if line.startswith(("Run: ", "Dagster run: "))), "")
