"""GitHub's list filters and pages."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from operator import attrgetter
from typing import TypeVar
from urllib.parse import urlencode

from fsc_orchestration.demo.github.messages import JSON, Refusal, Reply, Request
from fsc_orchestration.demo.github.model import NEVER, History, Run
from fsc_orchestration.demo.github.payloads import run_json
from fsc_orchestration.times import parse_instant

Item = TypeVar("Item")

_MOST_FILTERED = 1000
_ALWAYS = datetime.min.replace(tzinfo=UTC)
_OPEN = ("pending", "queued", "in_progress", "waiting", "requested")
_FIELDS = {"actor": "actor", "branch": "ref", "event": "event"}
_FILTERS = {*_FIELDS, "status", "created"}
_created_at = attrgetter("created_at")


def list_runs(request: Request, history: History, lag: float) -> Reply:
    query, now = request.query, request.now
    runs = history.open_runs(now) if query.get("status") in _OPEN else history.runs
    since, until = _created_range(query.get("created", "*..*"))
    first = bisect_left(runs, since, key=_created_at)
    visible = bisect_right(runs, now - timedelta(seconds=lag), key=_created_at)
    # Positions, not runs, so that a page of a long history copies nothing.
    newest_first: Sequence[int] = range(first, min(visible, bisect_left(runs, until, key=_created_at)))[::-1]
    if not _FILTERS.isdisjoint(query):
        matching = (position for position in newest_first if _matches(runs[position], request))
        newest_first = list(islice(matching, _MOST_FILTERED))
    return page(
        request, "workflow_runs", newest_first, lambda n: run_json(runs[n], runs[n].latest, request.site, now)
    )


def page(request: Request, key: str, items: Sequence[Item], encode: Callable[[Item], bytes]) -> Reply:
    size, number = min(_positive(request, "per_page", 30), 100), _positive(request, "page", 1)
    shown = b", ".join(map(encode, items[(number - 1) * size : number * size]))
    body = b'{"total_count": %d, "%s": [%s]}' % (len(items), key.encode(), shown)
    last = -(-len(items) // size)
    neighbours = {"prev": number - 1, "first": 1} if number > 1 else {}
    neighbours |= {"next": number + 1, "last": last} if number < last else {}
    links = ", ".join(
        f'<{request.site.api}{request.path}?{urlencode({**request.query, "page": target})}>; rel="{relation}"'
        for relation, target in neighbours.items()
    )
    return Reply(200, {"content-type": JSON} | ({"link": links} if links else {}), body)


def _positive(request: Request, name: str, default: int) -> int:
    text = request.query.get(name, "")
    return (int(text) if text.isdecimal() else 0) or default


def _matches(run: Run, request: Request) -> bool:
    for name, field in _FIELDS.items():
        if name in request.query and request.query[name] != getattr(run, field):
            return False
    wanted, status = request.query.get("status"), run.latest.status(request.now)
    return wanted in (None, status) or (status == "completed" and wanted == run.latest.conclusion)


def _created_range(text: str) -> tuple[datetime, datetime]:
    """Read search syntax (`>=a`, `<b`, `a..b`, `a`) as a half-open range."""
    first, dots, last = text.lstrip("<>=").partition("..")
    start, end = _span(first)
    if dots:
        return start, _span(last)[1]
    ranges = {">=": (start, NEVER), ">": (end, NEVER), "<=": (_ALWAYS, end), "<": (_ALWAYS, start)}
    return ranges.get(text.removesuffix(first), (start, end))


def _span(text: str) -> tuple[datetime, datetime]:
    """Give the whole day or second that a date or a time names."""
    if text == "*":
        return _ALWAYS, NEVER
    try:
        start = parse_instant(text).replace(microsecond=0)
    except ValueError as error:
        raise Refusal(422, f"Validation Failed: {error}") from None
    return start, start + (timedelta(seconds=1) if "T" in text else timedelta(days=1))
