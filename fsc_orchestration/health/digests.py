"""Turning waiting alerts into messages: joined into digests, and cut to a sink's size."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from fsc_orchestration.ledger.outbox import Alert, Event

# As much as anybody reads in a chat, even where the service would take more.
LONGEST_DIGEST = 1_700
_SHORTEST_LINE = 40
_LINK_LINE = re.compile(r"^[\w ./-]{1,200}: https?://\S+$", re.MULTILINE)
_HEADINGS = {
    Event.OPENED: "{} new incidents",
    Event.REMINDER: "{} incidents are still open",
    Event.RECOVERED: "{} incidents have ended",
    Event.NOTICE: "{} notices",
    Event.LAPSED: "{} notices have lapsed",
}


class Message(Struct, frozen=True):
    event: Event
    title: str
    body: str
    incident: str
    digest_of: Sequence[Alert] = ()

    @property
    def is_an_end(self) -> bool:
        return self.event in {Event.RECOVERED, Event.LAPSED}

    def body_within(self, room: int) -> str:
        """Give the body in about `room` characters. Its link stays, however little room there is."""
        return _digest_body(self.digest_of, room) if self.digest_of else _trimmed(self.body, room)


def batches(waiting: Sequence[Alert]) -> Iterator[list[Alert]]:
    """Group alerts of one kind. Those of one subject keep their order, so the last word on it is true."""
    while waiting:
        event, blocked = waiting[0].event, set()
        batch, rest = [], []
        for alert in waiting:
            if alert.event is event and alert.subject not in blocked:
                batch.append(alert)
            else:
                blocked.add(alert.subject)
                rest.append(alert)
        yield batch
        waiting = rest


def message_for(batch: Sequence[Alert]) -> Message:
    """Give a lone incident's newest alert as it is, and those of several incidents as a digest."""
    latest = list({alert.incident: alert for alert in batch}.values())
    first = latest[0]
    if len(latest) == 1:
        return Message(first.event, first.title, first.body, first.incident)
    title = _HEADINGS[first.event].format(len(latest))
    return Message(first.event, title, _digest_body(latest, LONGEST_DIGEST), first.incident, latest)


def fallbacks(refused: Message) -> list[Message]:
    """Give what to send in place of a refused message. The last holds no text but ours and the link."""
    body = f"{_link_in(refused.body)}\nThis service refused the full alert. `fsc status` shows what is wrong."
    brief = replace(refused, body=body.strip())
    return [brief, replace(brief, title="An alert from fsc-orchestration was refused")]


def cut(line: str, width: int) -> str:
    return line if len(line) <= width else f"{line[: width - 1].rstrip()}…"


def _trimmed(body: str, room: int) -> str:
    """Cut the longest lines first. When all are short and it is still too long, drop the last ones."""
    if len(body) <= room:
        return body
    lines, link = body.split("\n"), _link_in(body)
    room -= len(link)
    lengths = [len(line) for line in lines if line != link or not link]
    widths = range(_SHORTEST_LINE + 1, room)
    width = _SHORTEST_LINE + bisect_right(widths, room, key=lambda w: sum(min(n, w) + 1 for n in lengths))
    kept = []
    for line in lines:
        if link and line == link:
            kept.append(line)
        elif (room := room - min(len(line), width) - 1) >= 0:
            kept.append(cut(line, width))
    return "\n".join(kept)


def _digest_body(alerts: Sequence[Alert], room: int) -> str:
    """Name every alert. What room is left goes to links, and then to details, from the top."""
    parts = [alert.title for alert in alerts]
    spare = room - len("\n\n".join(parts))
    if spare <= len(_link_in(alerts[0].body)):
        return _crowded_digest_body(alerts, room)
    for details in (_link_in, str):
        for position, alert in enumerate(alerts):
            fuller = f"{alert.title}\n{details(alert.body)}".strip()
            if (growth := len(fuller) - len(parts[position])) <= spare:
                parts[position], spare = fuller, spare - growth
    return "\n\n".join(parts)


def _crowded_digest_body(alerts: Sequence[Alert], room: int) -> str:
    """So many failing at once likely have one cause, which the first will show."""
    first, *others = alerts
    lines = [first.title, _trimmed(first.body, room // 2), ""]
    spare = room * 3 // 4 - len("\n".join(lines))
    named = [alert.title for alert in others[:-1] if (spare := spare - len(alert.title) - 1) >= 0]
    return "\n".join([*lines, *named, f"and {len(others) - len(named)} more. `fsc status` lists them all."])


def _link_in(body: str) -> str:
    return found[0] if (found := _LINK_LINE.search(body)) else ""
