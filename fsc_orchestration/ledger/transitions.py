"""Every way in which a slot changes.

Each function is one conditional update. It returns the changed slot, or None if another process changed the
slot first.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, func, insert, select, update

from fsc_orchestration.ledger import schema
from fsc_orchestration.ledger.model import Diagnosis, Reason, Slot, SlotEvent, State
from fsc_orchestration.ledger.slots import last_revision
from fsc_orchestration.ledger.wording import ALREADY_RAN

_RESULTS = {State.SUCCEEDED, State.FAILED, State.CANCELLED, State.SKIPPED, State.SUPERSEDED}
_NOT_RUN = {State.PAUSED, State.TOO_LATE, State.SUPERSEDED, State.OVERLAPPED, State.CANCELLED}

MOVES: Mapping[State, set[State]] = {
    State.PLANNED: {State.WAITING, State.PAUSED, State.SUPERSEDED, State.CANCELLED},
    # To queued or unclear: a native slot needs no request, and an answer may come after we gave up on it.
    State.WAITING: {State.SENDING, State.QUEUED, State.UNCLEAR, State.PLANNED, *_NOT_RUN},
    State.SENDING: {State.QUEUED, State.UNCLEAR, State.WAITING, State.REFUSED},
    State.UNCLEAR: {State.QUEUED, State.WAITING, State.REFUSED, State.LOST},
    State.QUEUED: {State.RUNNING, State.RETRYING, State.LOST, State.TOO_LATE, *_RESULTS},
    State.RUNNING: {State.QUEUED, State.RETRYING, State.LOST, *_RESULTS},
    State.RETRYING: {State.QUEUED, State.FAILED, State.CANCELLED, State.LOST},
    # A run that has ended can be re-run on GitHub, and a lost one can turn up.
    **{state: {State.QUEUED} for state in (*_RESULTS, State.LOST)},
}

_TIMES_TO_CLAMP = ("released_at", "first_sent_at", "sent_at", "unseen_since")
_TIMES_TO_WAIT_FOR = ("resend_at", "trust_lists_at", "recheck_at", "retry_at", "cancel_again_at")
_EVENT_FIELDS = [name for name in SlotEvent.__struct_fields__ if name in Slot.__struct_fields__]
_UPDATE = update(schema.slots).where(
    schema.slots.c.id == bindparam("slot"), schema.slots.c.revision == bindparam("seen")
)
_ADD_EVENT = insert(schema.slot_events)
_LAST = select(func.max(schema.slots.alias().c.revision)).scalar_subquery().label("last")
_REVISIONS = select(schema.slots.c.id, schema.slots.c.revision, _LAST)
_REVISIONS = _REVISIONS.where(schema.slots.c.id.in_(bindparam("ids")))
_BATCH = "fsc batch"


@dataclass
class _Batch:
    revisions: dict[int, int]
    """Of the slots that may be changed, by id."""
    last_revision: int
    updates: list[dict[str, Any]] = field(default_factory=list)
    events: list[dict[str, Any]] = field(default_factory=list)


@contextmanager
def batched(db: Connection, among: Collection[Slot]) -> Iterator[None]:
    """Write the changes of these slots together at the end, which spares a burst three round trips a slot.

    Writers take turns, so the revisions read here stay true. No query inside the block sees its changes.
    """
    if len(among) < 2:
        yield
        return
    rows = db.execute(_REVISIONS, {"ids": [slot.id for slot in among]}).all()
    batch = db.info[_BATCH] = _Batch({row.id: row.revision for row in rows}, rows[0].last if rows else 0)
    try:
        yield
    finally:
        del db.info[_BATCH]
    for _, alike in groupby(batch.updates, key=dict.keys):
        db.execute(_UPDATE, list(alike))
    if batch.events:
        db.execute(_ADD_EVENT, batch.events)


def hold(db: Connection, slot: Slot, code: Reason | None, reason: str, now: datetime) -> Slot | None:
    return _move(db, slot, State.WAITING, now, reason_code=code, reason=reason)


def postpone(db: Connection, slot: Slot, code: Reason | None, reason: str, now: datetime) -> Slot | None:
    return _move(db, slot, State.PLANNED, now, reason_code=code, reason=reason)


def release(db: Connection, slot: Slot, now: datetime) -> Slot | None:
    """Hand a planned slot to the dispatcher. Its lateness counts from now."""
    return _move(db, slot, State.WAITING, now, released_at=now, reason_code=None, reason="")


def close(
    db: Connection, slot: Slot, state: State, code: Reason | None, reason: str, now: datetime
) -> Slot | None:
    """End a slot by a decision of ours, and not by its run's result."""
    return _move(db, slot, state, now, reason_code=code, reason=reason)


def claim(db: Connection, slot: Slot, now: datetime) -> Slot | None:
    """Take the right to send a slot. A native one is queued at once, for the dbt code location to take."""
    return _move(
        db,
        slot,
        State.QUEUED if slot.is_native else State.SENDING,
        now,
        sent_at=now,
        first_sent_at=slot.first_sent_at if slot.unclear_replies else now,
        http_status=None,
        resend_at=None,
        trust_lists_at=None,
        reason_code=None,
        reason="",
    )


def mark_accepted(
    db: Connection, slot: Slot, status: int, run_id: int | None, url: str | None, now: datetime
) -> Slot | None:
    if run_id is None:
        reason = "GitHub accepted it without naming the run. Looking for it."
        return _move(
            db, slot, State.UNCLEAR, now, http_status=status, reason_code=Reason.RUN_NOT_NAMED, reason=reason
        )
    return _queue(db, slot, run_id, url, None, "", now, http_status=status)


def mark_refused(
    db: Connection, slot: Slot, status: int, code: Reason, reason: str, now: datetime
) -> Slot | None:
    return _move(db, slot, State.REFUSED, now, http_status=status, reason_code=code, reason=reason)


def defer(
    db: Connection, slot: Slot, status: int | None, reason: str, until: datetime, now: datetime
) -> Slot | None:
    """Put back a slot whose request certainly had no effect."""
    values = {"http_status": status, "sent_at": None, "resend_at": until}
    return _move(db, slot, State.WAITING, now, reason_code=Reason.DEFERRED, reason=reason, **values)


def mark_unclear(db: Connection, slot: Slot, status: int | None, why: str, now: datetime) -> Slot | None:
    return _move(
        db,
        slot,
        State.UNCLEAR,
        now,
        http_status=status,
        unclear_replies=slot.unclear_replies + (slot.state is State.SENDING),
        reason_code=Reason.UNCLEAR_REPLY,
        reason=f"{why} Looking for its run before sending again.",
    )


def wait_for_lists(db: Connection, slot: Slot, until: datetime, now: datetime) -> Slot | None:
    reason = "GitHub's answer was unclear, and its lists of runs are behind. Waiting for them."
    return _move(
        db, slot, State.UNCLEAR, now, trust_lists_at=until, reason_code=Reason.LISTS_BEHIND, reason=reason
    )


def adopt_run(db: Connection, slot: Slot, run_id: int, url: str | None, now: datetime) -> Slot | None:
    if slot.unclear_replies:
        reason = "GitHub's answer was unclear, but its run was found."
        return _queue(db, slot, run_id, url, Reason.RUN_FOUND, reason, now)
    return _queue(db, slot, run_id, url, None, "", now)


def adopt_earlier_run(
    db: Connection, slot: Slot, run_id: int, url: str | None, sent_at: datetime, now: datetime
) -> Slot | None:
    return _queue(db, slot, run_id, url, Reason.ALREADY_RAN, ALREADY_RAN, now, sent_at=sent_at)


def require_search(db: Connection, slot: Slot, since: datetime) -> Slot | None:
    return _update(db, slot, search_from=slot.search_from or since)


def mark_seen(db: Connection, slot: Slot, url: str | None, now: datetime) -> Slot | None:
    """Record that its run exists, even if it had been given up for lost."""
    values = {"unseen_since": None, "recheck_at": None, "run_url": url or slot.run_url}
    if slot.state is State.LOST:
        return _move(db, slot, State.QUEUED, now, reason_code=None, reason="", **values)
    return _update(db, slot, **values)


def mark_unseen(db: Connection, slot: Slot, now: datetime, recheck_at: datetime | None = None) -> Slot | None:
    return _update(db, slot, unseen_since=slot.unseen_since or now, recheck_at=recheck_at)


def mark_running(db: Connection, slot: Slot, started_at: datetime | None, now: datetime) -> Slot | None:
    return _move(db, slot, State.RUNNING, now, started_at=started_at)


def finish_attempt(
    db: Connection,
    slot: Slot,
    state: State,
    code: Reason | None,
    reason: str,
    now: datetime,
    *,
    conclusion: str | None,
    started_at: datetime | None,
    ended_at: datetime,
    retry_at: datetime | None = None,
) -> Slot | None:
    ending = {"conclusion": conclusion, "started_at": started_at, "ended_at": ended_at, "retry_at": retry_at}
    return _move(db, slot, state, now, reason_code=code, reason=reason, **ending)


def begin_attempt(
    db: Connection, slot: Slot, attempt: int, asked_at: datetime | None, now: datetime
) -> Slot | None:
    is_our_retry = slot.state is State.RETRYING
    return _move(
        db,
        slot,
        State.QUEUED,
        now,
        attempt=attempt,
        retries_used=slot.retries_used + is_our_retry,
        cancelled_by=slot.cancelled_by if slot.is_open else None,
        is_replaced=slot.is_replaced and slot.is_open,
        reason_code=Reason.RETRY if is_our_retry else Reason.RERUN,
        reason=f"Retry {slot.retries_used + 1}." if is_our_retry else "Re-run on GitHub.",
        started_at=asked_at,
        ended_at=None,
        conclusion=None,
        diagnosis=None,
        retry_at=None,
        cancel_again_at=None,
    )


def plan_retry(db: Connection, slot: Slot, at: datetime) -> Slot | None:
    return _update(db, slot, retry_at=at)


def request_cancel(db: Connection, slot: Slot, by: str, now: datetime) -> Slot | None:
    """A planned or waiting slot closes at once. A run is cancelled at the next poll."""
    if slot.state in {State.PLANNED, State.WAITING}:
        code, reason = Reason.CANCELLED_ON_REQUEST, f"Cancelled by {by} before it ran."
        return _move(db, slot, State.CANCELLED, now, cancelled_by=by, reason_code=code, reason=reason)
    # An earlier refusal is no answer to this request.
    said = {"reason_code": None, "reason": ""} if slot.reason_code is Reason.CANCEL_REFUSED else {}
    return _update(db, slot, cancelled_by=by, is_replaced=False, cancel_again_at=None, **said)


def request_replace(db: Connection, slot: Slot) -> Slot | None:
    return _update(db, slot, is_replaced=True, cancel_again_at=None)


def mark_cancel_sent(db: Connection, slot: Slot, again_at: datetime) -> Slot | None:
    return _update(db, slot, cancel_again_at=again_at)


def mark_cancel_failed(
    db: Connection, slot: Slot, code: Reason, reason: str, again_at: datetime, now: datetime
) -> Slot | None:
    return _move(db, slot, slot.state, now, reason_code=code, reason=reason, cancel_again_at=again_at)


def add_diagnosis(db: Connection, slot: Slot, diagnosis: Diagnosis | None, now: datetime) -> Slot | None:
    said: dict[str, Any] = {}
    if diagnosis and diagnosis.never_started:
        said = {"reason_code": Reason.NEVER_STARTED, "reason": f"Its job never started. {diagnosis.error}"}
    return _move(db, slot, slot.state, now, diagnosis=diagnosis, **said)


def mark_duplicated(db: Connection, slot: Slot, run_url: str) -> Slot | None:
    return _update(db, slot, duplicate_run_url=run_url)


def forget_times_after(db: Connection, slot: Slot, limit: datetime, now: datetime) -> Slot | None:
    """Take back what a clock that was ahead wrote on an open slot."""
    values = dict.fromkeys(_TIMES_TO_WAIT_FOR) | dict.fromkeys(_TIMES_TO_CLAMP, now)
    future = {name: at for name, at in values.items() if (getattr(slot, name) or now) > limit}
    # What replaced a slot of the future has been taken back too.
    return _update(db, slot, is_replaced=slot.is_replaced and slot.due_at <= limit, **future)


def _queue(
    db: Connection,
    slot: Slot,
    run_id: int,
    url: str | None,
    code: Reason | None,
    reason: str,
    now: datetime,
    **values: Any,
) -> Slot | None:
    link = {"run_id": run_id, "run_url": url, "trust_lists_at": None}
    return _move(db, slot, State.QUEUED, now, reason_code=code, reason=reason, **link, **values)


def _move(db: Connection, slot: Slot, to: State, now: datetime, **values: Any) -> Slot | None:
    if to is not slot.state and to not in MOVES.get(slot.state, ()):
        raise ValueError(f"A slot cannot go from {slot.state} to {to}.")
    moved = _update(db, slot, state=to, **values)
    if moved and any(getattr(moved, name) != getattr(slot, name) for name in _EVENT_FIELDS):
        event = {"slot_id": slot.id, "at": now} | {name: getattr(moved, name) for name in _EVENT_FIELDS}
        if batch := db.info.get(_BATCH):
            batch.events.append(event)
        else:
            db.execute(_ADD_EVENT, event)
    return moved


def _update(db: Connection, slot: Slot, **values: Any) -> Slot | None:
    values = {name: value for name, value in values.items() if getattr(slot, name) != value}
    if not values:
        return slot
    batch: _Batch | None = db.info.get(_BATCH)
    values["revision"] = (batch.last_revision if batch else last_revision(db)) + 1
    change = {"slot": slot.id, "seen": slot.revision, **values}
    if batch is None:
        return replace(slot, **values) if db.execute(_UPDATE, change).rowcount else None
    if batch.revisions.get(slot.id) != slot.revision:
        return None
    batch.revisions[slot.id] = batch.last_revision = values["revision"]
    batch.updates.append(change)
    return replace(slot, **values)
