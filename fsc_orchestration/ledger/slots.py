"""Queries on slots. Those that write need `Ledger.write`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import (
    Connection,
    Executable,
    Select,
    bindparam,
    delete,
    func,
    insert,
    literal,
    select,
    tuple_,
)

from fsc_orchestration.ledger.model import OPEN, Cause, Slot, SlotEvent, State
from fsc_orchestration.ledger.schema import dispatches, slot_events, slots
from fsc_orchestration.schedules.model import Key

_FIRST_LOOK = 30_000
_FIELDS = Slot.__struct_fields__
ALL = select(*(slots.c[name] for name in _FIELDS))
_LAST_REVISION = select(func.coalesce(func.max(slots.c.revision), 0))
_EVENTS = select(*(slot_events.c[name] for name in SlotEvent.__struct_fields__)).order_by(slot_events.c.id)
_EVENTS = _EVENTS.where(slot_events.c.slot_id.in_(bindparam("ids")))
_BY_ID = ALL.where(slots.c.id.in_(bindparam("ids")))
_IN_STATES = ALL.where(slots.c.state.in_(bindparam("states")))
_BY_RUN = ALL.where(slots.c.run_id.in_(bindparam("runs")))
_TAKEN = select(slots.c.repo, slots.c.run_id).where(slots.c.run_id.in_(bindparam("runs")))
_SENDING = select(slots.c.repo).where(slots.c.state == State.SENDING, slots.c.sent_at > bindparam("since"))
_OF_WORKFLOW = ALL.where(slots.c.repo == bindparam("repo"), slots.c.workflow == bindparam("workflow"))
# A backfill's slots lie among the old ones, and say nothing of how the workflow is doing now.
_LIVE = _OF_WORKFLOW.where(slots.c.cause != Cause.BACKFILL)
_NEWEST = _LIVE.order_by(slots.c.due_at.desc(), slots.c.sequence.desc()).limit(bindparam("limit"))
_NEWEST_OF_WORK = _LIVE.where(slots.c.work == bindparam("work"))
_NEWEST_OF_WORK = _NEWEST_OF_WORK.order_by(slots.c.due_at.desc()).limit(bindparam("limit"))
_NEWEST_OF_WORK_IN = _NEWEST_OF_WORK.where(slots.c.state.concat("").in_(bindparam("states")))
# The concatenation keeps SQLite on the key's index, and off the state's.
_NEWEST_IN = _NEWEST.where(slots.c.state.concat("").in_(bindparam("states")))
_NEWEST_IN_SINCE = _NEWEST_IN.where(slots.c.due_at >= bindparam("since"))
_ENDS = _NEWEST_OF_WORK.with_only_columns(slots.c.ended_at)
_AT = _OF_WORKFLOW.where(slots.c.due_at == bindparam("due_at")).order_by(slots.c.sequence)
_BETWEEN = ALL.where(
    slots.c.repo.in_(bindparam("repos")),
    slots.c.workflow.in_(bindparam("workflows")),
    slots.c.due_at.between(bindparam("start"), bindparam("end")),
)
_SENT = ALL.where(slots.c.due_at >= bindparam("start"), slots.c.due_at < bindparam("end"))
_SENT = _SENT.where(slots.c.sent_at < bindparam("end"), slots.c.run_id.is_not(None))
_SENT = _SENT.order_by(slots.c.due_at.desc()).limit(1)
_LAST_SENT = (
    _SENT,
    _SENT.where(slots.c.repo.concat("") == bindparam("repo")),
    _SENT.where(slots.c.repo == bindparam("repo"), slots.c.workflow == bindparam("workflow")),
)
_SENT_WITHIN = (
    select(dispatches.c.sent_at)
    .where(dispatches.c.credential == bindparam("credential"))
    .where(dispatches.c.sent_at > bindparam("start"), dispatches.c.sent_at < bindparam("end"))
    .order_by(dispatches.c.sent_at)
)

# Only the revision is given to the database as a range, which keeps it on that index.
_MISSED = (
    select(slots.c.repo, slots.c.workflow, slots.c.due_at)
    .where(slots.c.revision > bindparam("revision"), slots.c.missed, ~slots.c.row_was_missing)
    .execution_options(yield_per=5_000)
)
_DUE_SINCE = slots.c.due_at >= bindparam("start")
# The concatenation keeps SQLite off the state's index, which it would walk from end to end.
_STATE = slots.c.state.concat("")
_OUTCOMES = select(_STATE, func.count()).where(_DUE_SINCE).group_by(_STATE)
_LAGS = select(slots.c.due_at, slots.c.sent_at, slots.c.started_at, slots.c.attempt).where(
    _DUE_SINCE, slots.c.cause == Cause.SCHEDULE, slots.c.sent_at.is_not(None), slots.c.released_at.is_(None)
)


def _last_dispatch_of_waiting() -> Executable:
    waiting, past = slots.alias("waiting"), slots.alias("past")
    # Bounded, since a workflow that was paused for months has a long history without a dispatch.
    recent = select(past.c.id, past.c.sent_at).order_by(past.c.due_at.desc()).limit(200)
    own = recent.where(past.c.repo == waiting.c.repo, past.c.workflow == waiting.c.workflow)
    newest_first = own.correlate(waiting).subquery()
    last = select(newest_first.c.id).where(newest_first.c.sent_at.is_not(None)).limit(1).scalar_subquery()
    ids = select(last).select_from(waiting).where(waiting.c.state == State.WAITING)
    return select(slots.c.repo, slots.c.workflow, slots.c.sent_at, slots.c.run_id).where(slots.c.id.in_(ids))


_LAST_DISPATCH_OF_WAITING = _last_dispatch_of_waiting()


def fetch(db: Connection, query: Executable, **parameters: object) -> list[Slot]:
    rows: Sequence[Any] = db.execute(query, parameters).all()
    return [Slot(*row) for row in rows]


def last_revision(db: Connection) -> int:
    return int(db.execute(_LAST_REVISION).scalar_one())


def add(db: Connection, new: Iterable[Slot]) -> None:
    """Record slots. The database refuses a second row for one key."""
    rows = [
        asdict(slot) | {"revision": revision, "work": slot.work}
        for revision, slot in enumerate(new, last_revision(db) + 1)
    ]
    for row in rows:
        del row["id"]
    if rows:
        db.execute(insert(slots), rows)


def events(db: Connection, ids: Collection[int]) -> dict[int, list[SlotEvent]]:
    """Give each slot's moves, oldest first."""
    found = defaultdict(list)
    for row in db.execute(_EVENTS, {"ids": list(ids)}).mappings():
        found[row["slot_id"]].append(SlotEvent(**row))
    return found


def by_ids(db: Connection, ids: Collection[int]) -> list[Slot]:
    return fetch(db, _BY_ID, ids=list(ids))


def by_runs(db: Connection, repo: str, run_ids: Collection[int]) -> list[Slot]:
    return [slot for slot in fetch(db, _BY_RUN, runs=list(run_ids)) if slot.repo == repo]


def taken_runs(db: Connection, repo: str, run_ids: Collection[int]) -> set[int]:
    """Give those of the runs that belong to a slot."""
    return {row.run_id for row in db.execute(_TAKEN, {"runs": list(run_ids)}) if row.repo == repo}


def repos_sending(db: Connection, *, since: datetime) -> list[str]:
    """Give the repo of each request that is out."""
    return list(db.scalars(_SENDING, {"since": since}))


def at(db: Connection, key: Key, due_at: datetime) -> list[Slot]:
    return fetch(db, _AT, **key._asdict(), due_at=due_at)


def due_between(
    db: Connection, keys: Collection[Key], start: datetime, end: datetime
) -> dict[Key, list[Slot]]:
    """Give these workflows' slots in [start, end], and perhaps those of a few more."""
    repos, workflows = (list({key[part] for key in keys}) for part in (0, 1))
    found = defaultdict(list)
    for slot in fetch(db, _BETWEEN, repos=repos, workflows=workflows, start=start, end=end):
        found[slot.key].append(slot)
    return found


def in_states(db: Connection, states: Collection[State] = OPEN) -> list[Slot]:
    """Oldest first. Meant for the open states, which stay few."""
    # Sorted here: asked to sort, a database may walk the whole due_at index.
    return sorted(fetch(db, _IN_STATES, states=list(states)), key=lambda slot: (slot.due_at, slot.id))


def newest(db: Connection, key: Key, limit: int) -> list[Slot]:
    return fetch(db, _NEWEST, **key._asdict(), limit=limit)


def newest_of_work(
    db: Connection, key: Key, work: str, limit: int, states: Collection[State] = ()
) -> list[Slot]:
    query = _NEWEST_OF_WORK_IN if states else _NEWEST_OF_WORK
    return fetch(db, query, **key._asdict(), work=work, limit=limit, states=list(map(str, states)))


def last_end(db: Connection, key: Key, work: str) -> datetime | None:
    """When the last of the recent runs of this work ended."""
    return max(filter(None, db.scalars(_ENDS, {**key._asdict(), "work": work, "limit": 20})), default=None)


def newest_in(
    db: Connection, key: Key, states: Collection[State], limit: int = 1, *, since: datetime | None = None
) -> list[Slot]:
    """`since` bounds the search, which is long for a workflow that has seldom been in those states."""
    query = _NEWEST_IN if since is None else _NEWEST_IN_SINCE
    return fetch(db, query, **key._asdict(), states=list(map(str, states)), limit=limit, since=since)


def last_sent(db: Connection, start: datetime, end: datetime, *part_of_key: str) -> Slot | None:
    """The last slot due in [start, end) that got its run by then: of all, of a repo, or of a workflow."""
    names = dict(zip(Key._fields, part_of_key, strict=False))
    return next(iter(fetch(db, _LAST_SENT[len(names)], start=start, end=end, **names)), None)


def changed_since(db: Connection, revision: int, limit: int) -> list[Slot]:
    return fetch(db, ALL.where(slots.c.revision > revision).order_by(slots.c.revision).limit(limit))


def history(
    db: Connection,
    keys: Collection[Key] | None,
    *,
    start: datetime | None = None,
    end: datetime | None = None,
    states: Collection[State] = (),
    limit: int,
) -> list[Slot]:
    """The newest slots in [start, end), of `keys` or of every workflow."""
    query = ALL.order_by(slots.c.due_at.desc()).limit(limit)
    if start:
        query = query.where(slots.c.due_at >= start)
    if end:
        query = query.where(slots.c.due_at < end)
    if keys is None:
        return _newest_first(_in_states(db, query, states, limit) if states else fetch(db, query))
    if states:
        query = query.where(slots.c.state.concat("").in_(list(map(str, states))))
    # One short index walk for each workflow; a single IN would sort all of their history.
    of_one = query.where(slots.c.repo == bindparam("repo"), slots.c.workflow == bindparam("workflow"))
    dates = of_one.with_only_columns(slots.c.due_at, slots.c.id)
    found = sorted(
        ((row.due_at, row.id) for key in keys for row in db.execute(dates, key._asdict())), reverse=True
    )
    ids = [slot_id for _, slot_id in found[:limit]]
    chunks = (by_ids(db, ids[n : n + 10_000]) for n in range(0, len(ids), 10_000))
    return _newest_first(slot for chunk in chunks for slot in chunk)


def _in_states(db: Connection, newest: Select[Any], states: Collection[State], limit: int) -> list[Slot]:
    """A common state is soon found among the newest slots, and a rare one by the state's own index."""
    lately = newest.with_only_columns(slots.c.id, slots.c.state).limit(_FIRST_LOOK).subquery()
    if (db.scalar(select(func.count()).where(lately.c.state.in_(states))) or 0) >= limit:
        return fetch(db, newest.where(slots.c.state.concat("").in_(list(map(str, states)))))
    by_state = newest.where(slots.c.state.in_(states)).order_by(None)
    return fetch(db, by_state.order_by(func.coalesce(slots.c.due_at, slots.c.due_at).desc()))


def earlier_attempts(db: Connection, found: Iterable[Slot]) -> dict[int, list[SlotEvent]]:
    """Give how each attempt before a slot's latest ended, by the slot's id."""
    repeated = {slot.id: slot.attempt for slot in found if slot.attempt > 1}
    ends: dict[int, list[SlotEvent]] = defaultdict(list)
    for slot_id, moves in events(db, repeated).items():
        ends[slot_id] += {move.attempt: move for move in moves if move.attempt < repeated[slot_id]}.values()
    return ends


def _newest_first(found: Iterable[Slot]) -> list[Slot]:
    return sorted(found, key=lambda slot: (slot.due_at, slot.id), reverse=True)


def recorded_keys(db: Connection) -> list[Key]:
    """Every workflow that has history, found by hopping along the index."""
    # With the whole key: given a part, SQLite steps through every row that equals it.
    never = literal(datetime(9999, 1, 1, tzinfo=UTC), slots.c.due_at.type)
    whole = tuple_(slots.c.repo, slots.c.workflow, slots.c.due_at)
    after = select(slots.c.repo, slots.c.workflow).order_by(slots.c.repo, slots.c.workflow).limit(1)
    after = after.where(whole > tuple_(bindparam("repo"), bindparam("workflow"), never))
    keys = [Key("", "")]
    while row := db.execute(after, keys[-1]._asdict()).first():
        keys.append(Key(row.repo, row.workflow))
    return keys[1:]


def last_dispatch_of_waiting(db: Connection) -> dict[Key, tuple[datetime, int]]:
    """For each workflow with a waiting slot: when it was last sent, and the run that this made."""
    rows = db.execute(_LAST_DISPATCH_OF_WAITING)
    return {Key(row.repo, row.workflow): (row.sent_at, row.run_id or 0) for row in rows}


def sent_within(db: Connection, credential: str, window: timedelta, now: datetime) -> list[datetime]:
    """Oldest first. Those that were sent while a clock was far ahead do not count."""
    bounds = {"start": now - window, "end": now + window}
    return list(db.scalars(_SENT_WITHIN, {"credential": credential, **bounds}))


def count_as_sent(db: Connection, credentials: Sequence[str], window: timedelta, now: datetime) -> None:
    db.execute(delete(dispatches).where(~dispatches.c.sent_at.between(now - window, now + window)))
    db.execute(insert(dispatches), [{"sent_at": now, "credential": each} for each in credentials])


def prune(db: Connection, before: datetime, limit: int) -> int:
    """Delete old, closed slots. The last revision stays, so that revisions never start over."""
    old = select(slots.c.id).where(slots.c.due_at < before, slots.c.state.not_in((*OPEN, State.PLANNED)))
    old = old.where(slots.c.revision < last_revision(db)).limit(limit)
    return remove(db, list(db.scalars(old)))


def remove(db: Connection, ids: Sequence[int]) -> int:
    for start in range(0, len(ids), 10_000):
        some = ids[start : start + 10_000]
        db.execute(delete(slot_events).where(slot_events.c.slot_id.in_(some)))
        db.execute(delete(slots).where(slots.c.id.in_(some)))
    return len(ids)


class Missed(Struct, frozen=True):
    slots: int
    schedules: int
    first_due_at: datetime


def missed_since(db: Connection, revision: int, due_after: datetime) -> Missed | None:
    """Count the slots that came due while no dispatcher ran, among those that changed after `revision`."""
    count, keys, first = 0, set(), None
    for row in db.execute(_MISSED, {"revision": revision}):
        if row.due_at > due_after:
            count, first = count + 1, min(first or row.due_at, row.due_at)
            keys.add((row.repo, row.workflow))
    return Missed(count, len(keys), first) if first else None


def outcomes_since(db: Connection, start: datetime) -> dict[State, int]:
    counts = {State(state): count for state, count in db.execute(_OUTCOMES, {"start": start})}
    return {state: counts.get(state, 0) for state in State}


def lags_since(db: Connection, start: datetime) -> tuple[list[timedelta], list[timedelta]]:
    """Give the times from due to dispatched, and from due to started."""
    rows = db.execute(_LAGS, {"start": start}).all()
    started = [row.started_at - row.due_at for row in rows if row.started_at and row.attempt == 1]
    return [row.sent_at - row.due_at for row in rows], started
