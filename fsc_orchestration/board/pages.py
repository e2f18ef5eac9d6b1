"""The pages that only read. Each gathers what its template shows."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from math import ceil
from typing import TypeVar

from msgspec import Struct

from fsc_orchestration.board import charts, summary
from fsc_orchestration.board.service import NotFoundError, Page, Visit
from fsc_orchestration.errors import UserError
from fsc_orchestration.health.model_state import ModelHealth
from fsc_orchestration.health.recent_slots import works_of
from fsc_orchestration.health.report import ScheduleHealth
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.model import Slot, SlotEvent, State
from fsc_orchestration.schedules.due_times import slots_between
from fsc_orchestration.schedules.model import Key, quoted
from fsc_orchestration.times import LONG_AGO, parse_instant

T = TypeVar("T")

_ROWS, _SLOTS, _MOST_AT_ONE_INSTANT = 100, 25, 1_000
_MOST_WORDS = 10
_CHARTED_RUNS, _CHARTED_ROWS, _NEXT_SLOTS = 120, 4, 5
_FAR_AHEAD = timedelta(days=8 * 366)  # From one 29 February to the next, at worst.
# No index finds a workflow's rare states, so a search for them goes this far back at a time.
_SEARCHED_AT_ONCE = timedelta(days=30)
_NOT_SUCCEEDED = [state for state in State if state not in {State.SUCCEEDED, State.PAUSED}]


class Paged[T](Struct, frozen=True):
    rows: Sequence[T]
    total: int
    number: int
    last: int


class History(Struct, frozen=True):
    slots: list[Slot]
    attempts: dict[int, list[SlotEvent]]
    older_than: datetime | None
    """Where the next page begins, if there is one."""


def overview(visit: Visit) -> Page:
    every = visit.state.schedules
    return Page(
        "overview.html",
        {
            "troubles": summary.troubles(every),
            "unconfirmed": summary.unconfirmed_recoveries(visit.state),
            "holds": summary.holds(visit.pauses, every, visit.now),
            "repos": summary.repo_lines(every),
        },
    )


def schedules(visit: Visit) -> Page:
    found = _matching(visit, visit.state.schedules, lambda verdict: str(verdict.key))
    busy = _busy(visit)
    lists = {
        "all": found,
        "unhealthy": [verdict for verdict in found if not verdict.healthy],
        "running": [verdict for verdict in found if verdict.key in busy],
        "paused": [verdict for verdict in found if not verdict.is_on],
    }
    show = visit.field("show") if visit.field("show") in lists else "all"
    counts = {name: len(own) for name, own in lists.items()}
    also = _matching(visit, visit.tables.ordered, _table_text) if visit.field("q") else []
    values = {"show": show, "counts": counts, "found": _paged(visit, lists[show]), "tables": also}
    return Page("schedules.html", values)


def tables(visit: Visit) -> Page:
    among = _tables_of(visit, visit.field("of")) if visit.field("of") else visit.tables.ordered
    found = _matching(visit, among, _table_text)
    return Page("tables.html", {"counts": Counter(e.state for e in found), "found": _paged(visit, found)})


def pauses(visit: Visit) -> Page:
    found = summary.holds(visit.pauses, visit.state.schedules, visit.now)
    return Page("pauses.html", {"found": _paged(visit, found)})


def repo(visit: Visit) -> Page:
    name = _repo_named(visit)
    own = [verdict for verdict in visit.state.schedules if verdict.key.repo == name]
    if not own:
        raise NotFoundError(f"No repo with schedules is called {quoted(name)}.")
    return Page(
        "repo.html",
        {
            "line": summary.repo_lines(own)[0],
            "found": _paged(visit, own),
            "troubles": summary.troubles(own),
            "holds": summary.holds(visit.pauses, own, visit.now),
            "can_cancel": any(key.repo == name for key in _busy(visit)),
            "tables": _tables_of(visit, name),
            "history": _history(visit, [verdict.key for verdict in own]),
        },
    )


def workflow(visit: Visit) -> Page:
    key = Key(_repo_named(visit), visit.request.path_params["workflow"])
    verdict = next((each for each in visit.state.schedules if each.key == key), None)
    with visit.ledger.read() as db:
        if not verdict and not (str(key).isprintable() and slots.newest(db, key, 1)):
            raise NotFoundError(f"No workflow is called {quoted(str(key))}.")
        works = works_of(verdict.entry.schedule)[:_CHARTED_ROWS] if verdict else []
        runs = {work: charts.durations(slots.newest_of_work(db, key, work, _CHARTED_RUNS)) for work in works}
    own = [verdict] if verdict else []
    return Page(
        "workflow.html",
        {
            "key": key,
            "verdict": verdict,
            "troubles": summary.troubles(own),
            "holds": summary.holds(visit.pauses, own, visit.now),
            "upcoming": _upcoming(visit, verdict) if verdict else [],
            "durations": {work: chart for work, chart in runs.items() if chart},
            "can_cancel": key in _busy(visit),
            "tables": _tables_of(visit, str(key)),
            "history": _history(visit, [key]),
        },
    )


def day(visit: Visit) -> Page:
    start = visit.now.astimezone(visit.zone).replace(minute=0, second=0, microsecond=0).astimezone(UTC)
    every = [verdict.entry.schedule for verdict in visit.state.schedules]
    minute = _instant(visit, "at")
    due = [
        (schedule.key, row, visit.pauses.position(schedule.key, at))
        for schedule in (every if minute else ())
        if schedule.enabled and minute
        for at, row in slots_between(schedule, minute, minute + charts.MINUTE)
    ]
    return Page(
        "day.html",
        {
            "day": charts.coming_day(every, visit.pauses, start, visit.now),
            "holds": summary.holds(visit.pauses, visit.state.schedules, visit.now),
            "minute": minute,
            "due": _paged(visit, sorted(due, key=lambda each: each[0])),
        },
    )


def _repo_named(visit: Visit) -> str:
    """GitHub ignores the case of owners and repos."""
    typed = "{owner}/{repo}".format_map(visit.request.path_params)
    return next((each.name for each in visit.config.repos if each.name.lower() == typed.lower()), typed)


def _busy(visit: Visit) -> set[Key]:
    backfilling = (each.next for each in visit.state.backfills)
    return {slot.key for slot in (*visit.state.open_slots, *backfilling)}


def _tables_of(visit: Visit, name: str) -> list[ModelHealth]:
    """Return a repo's tables, or those that a workflow builds."""
    if name.count("/") < 2:
        return visit.tables.by_repo.get(name, [])
    key = Key(*name.rsplit("/", 1))
    return [each for each in visit.tables.ordered if key in each.builders]


def _table_text(health: ModelHealth) -> str:
    return f"{health.model.relation} {health.model.name} {health.model.repo}"


def _upcoming(visit: Visit, verdict: ScheduleHealth) -> list[tuple[datetime, str | None, bool]]:
    """Return the next slots, each with its row's name and whether it will run."""
    schedule = verdict.entry.schedule
    coming = islice(slots_between(schedule, visit.now, visit.now + _FAR_AHEAD), _NEXT_SLOTS)
    return [
        (at, verdict.row_name(row.work), schedule.enabled and visit.pauses.position(verdict.key, at).is_on)
        for at, row in coming
    ]


def _history(visit: Visit, keys: Collection[Key]) -> History:
    end = _instant(visit, "before")
    states = _NOT_SUCCEEDED if visit.field("show") == "trouble" else []
    start = (end or visit.now) - _SEARCHED_AT_ONCE if states else None
    with visit.ledger.read() as db:
        found = slots.history(db, keys, start=start, end=end, states=states, limit=_SLOTS)
        if len(found) == _SLOTS:
            # A page ends between two instants, or the next would miss the slots that share its last.
            start = found[-1].due_at
            found = slots.history(db, keys, start=start, end=end, states=states, limit=_MOST_AT_ONE_INSTANT)
        has_older = start is not None and slots.history(db, keys, end=start, limit=1)
        return History(found, slots.earlier_attempts(db, found), start if has_older else None)


def _instant(visit: Visit, name: str) -> datetime | None:
    try:
        instant = parse_instant(visit.field(name)) if visit.field(name) else None
    except ValueError as error:
        raise UserError(str(error)) from None
    if instant and not LONG_AGO <= instant <= visit.now + _FAR_AHEAD:
        raise UserError(f"{quoted(visit.field(name))} is too far from today.")
    return instant


def _matching[T](visit: Visit, rows: Sequence[T], text_of: Callable[[T], str]) -> Sequence[T]:
    words = sorted(set(visit.field("q").lower().split()), key=len, reverse=True)[:_MOST_WORDS]
    for word in words:
        rows = [row for row in rows if word in text_of(row).lower()]
    return rows


def _paged[T](visit: Visit, rows: Sequence[T]) -> Paged[T]:
    asked, last = visit.field("page")[:9], max(1, ceil(len(rows) / _ROWS))
    number = min(max(int(asked), 1), last) if asked.isdecimal() else 1
    return Paged(rows[(number - 1) * _ROWS : number * _ROWS], len(rows), number, last)
