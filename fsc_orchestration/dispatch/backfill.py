"""Finding the past slots that have not succeeded, and recording them to be run again."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection

from fsc_orchestration.dispatch.planner import new_slot
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.model import Cause, Reason, Slot, State
from fsc_orchestration.ledger.pauses import Pauses
from fsc_orchestration.schedules.due_times import slots_between
from fsc_orchestration.schedules.model import Schedule, Trigger
from fsc_orchestration.text import count_of, listed
from fsc_orchestration.times import format_duration, format_instant

MOST_SLOTS = 5_000
"""How many one backfill may run."""
MOST_SLOTS_IN_RANGE = 100_000
"""How many it may look at, those that succeeded included."""
LONGEST_RANGE = timedelta(days=3_660)

_Due = tuple[datetime, Trigger]


class Backfill(Struct, frozen=True):
    to_run: list[Slot]
    """Not recorded yet. Each workflow's are together, oldest first."""
    succeeded: int
    going: list[Slot]
    """Slots of the range that are open, or that an earlier backfill will run."""


def with_crons(schedules: Sequence[Schedule]) -> tuple[list[Schedule], list[str]]:
    """Return the schedules that can be backfilled, and what to say of the others."""
    disabled = [str(each.key) for each in schedules if not each.enabled]
    followers = [str(each.key) for each in schedules if each.enabled and all(r.after for r in each.triggers)]
    notes = [f"Left out, because enabled is false: {listed(disabled)}."] if disabled else []
    if followers:
        notes.append(
            f"Left out, because only a cron has slots to backfill: {listed(followers)}."
            " An `after` row runs once, when its upstream workflow's backfill ends well."
        )
    left_out = {*disabled, *followers}
    if len(left_out) == len(schedules):
        raise UserError(" ".join(notes))
    return [each for each in schedules if str(each.key) not in left_out], notes


def plan_backfill(
    db: Connection,
    schedules: Iterable[Schedule],
    start: datetime,
    end: datetime,
    *,
    now: datetime,
    latest: bool = False,
    history_lasts: timedelta | None = None,
) -> Backfill:
    """Work out what a backfill of [start, end) would run. It changes nothing."""
    _check_range(start, end, now, history_lasts)
    end, room = min(end, now), MOST_SLOTS_IN_RANGE
    to_run, going, succeeded = list[Slot](), list[Slot](), 0
    for schedule in schedules:
        due = (
            _newest(schedule, start, end)
            if latest
            else list(islice(slots_between(schedule, start, end), room + 1))
        )
        if (room := room - len(due)) < 0:
            raise _too_large(f"The range has over {MOST_SLOTS_IN_RANGE:,} slots")
        if not due:
            continue
        recorded = slots.due_between(db, [schedule.key], due[0][0] if latest else start, end)[schedule.key]
        standing = _standing_for(due, [slot for slot in recorded if slot.due_at < end], schedule)
        sequences = {slot.due_at: slot.sequence for slot in sorted(recorded, key=lambda slot: slot.sequence)}
        for at, row in due:
            if any(slot.state is State.SUCCEEDED for slot in standing[at, row.work]):
                succeeded += 1
            elif still_open := [slot for slot in standing[at, row.work] if slot.is_open]:
                going += still_open[-1:]
            else:
                sequences[at] = sequences.get(at, 0) + 1
                to_run.append(new_slot(schedule, row, at, sequences[at]))
        if len(to_run) > MOST_SLOTS:
            raise _too_large(f"That would run over {MOST_SLOTS:,} slots")
    return Backfill(to_run, succeeded, going)


def record_backfill(db: Connection, backfill: Backfill, *, by: str, now: datetime) -> list[Slot]:
    """Record a backfill that was planned in this same transaction, which is what keeps two from doubling."""
    last = {slot.key: slot for slot in backfill.to_run}
    revision = slots.last_revision(db)
    slots.add(
        db,
        (
            replace(
                slot,
                cause=Cause.BACKFILL,
                asked_by=by,
                asked_at=now,
                state=State.PLANNED,
                reason_code=Reason.BACKFILL_TURN,
                reason="Waiting for its turn.",
                request=replace(slot.request, starts_downstream=slot is last[slot.key]),
            )
            for slot in backfill.to_run
        ),
    )
    return slots.changed_since(db, revision, MOST_SLOTS)


def describe(found: Backfill, known: Pauses, now: datetime, *, latest: str) -> Iterator[str]:
    """Say what a backfill would do. `latest` is how the person asks for only the latest slots."""
    keys = list(dict.fromkeys(slot.key for slot in found.to_run))
    others = [f"{found.succeeded:,} had succeeded"] if found.succeeded else []
    others += [f"{len(found.going):,} running or planned already"] if found.going else []
    rest = f" ({'; '.join(others)})" if others else ""
    if not keys:
        yield f"Nothing to run{rest}." if others else "Nothing to run: no slot was due in that range."
        return
    times = [slot.due_at for slot in found.to_run]
    of = keys[0] if len(keys) == 1 else count_of(len(keys), "workflow")
    span = " to ".join(dict.fromkeys(map(format_instant, (min(times), max(times)))))
    yield f"{count_of(len(times), 'slot')} of {of} to run, due {span}{rest}."
    if len(times) > len({(slot.key, slot.work) for slot in found.to_run}):
        alike = [s for s in found.to_run if s.request.inputs_at(s.due_at) == s.request.inputs]
        if same := list(dict.fromkeys(str(slot.key) for slot in alike)):
            yield (
                f"Every run of {listed(same)} does the same, since no input has {{due_at}} or {{due_date}}."
                f" With {latest}, each row runs once."
            )
    if off := [str(key) for key in keys if not known.position(key, now).is_on]:
        yield f"Paused or never started, which does not hold a backfill back: {listed(off)}."


def _check_range(start: datetime, end: datetime, now: datetime, history_lasts: timedelta | None) -> None:
    if end <= start:
        raise UserError(f"The range must end after it begins, which is at {format_instant(start)}.")
    if start > now:
        raise UserError(f"{format_instant(start)} has not come yet. A backfill runs only past slots.")
    if history_lasts and now - start > history_lasts:
        raise UserError(
            f"The ledger keeps slots for {format_duration(history_lasts)}, so it cannot tell which succeeded"
            f" before {format_instant(now - history_lasts)}. Begin later, or keep them longer in fsc.toml."
        )
    if now - start > LONGEST_RANGE:
        raise UserError("A backfill reaches back ten years at most. Begin later.")


def _too_large(what: str) -> UserError:
    return UserError(
        f"{what}, which is the limit. Take a shorter range, fewer workflows, or only the latest."
    )


def _newest(schedule: Schedule, start: datetime, end: datetime) -> list[_Due]:
    """Give the last slot of each work, without going through the whole range."""
    found = []
    for work in dict.fromkeys(row.work for row in schedule.triggers if row.cron):
        alone = replace(schedule, triggers=tuple(row for row in schedule.triggers if row.work == work))
        tails = (list(slots_between(alone, since, end)) for since in _ever_earlier(start, end))
        found += next(filter(None, tails), [])[-1:]
    return sorted(found, key=lambda due: due[0])


def _ever_earlier(start: datetime, end: datetime) -> Iterator[datetime]:
    span = timedelta(hours=1)
    while end - span > start:
        yield end - span
        span *= 4
    yield start


def _standing_for(
    due: Sequence[_Due], recorded: Sequence[Slot], schedule: Schedule
) -> defaultdict[tuple[datetime, str], list[Slot]]:
    """Match recorded slots to today's, so that editing a row does not make its past look undone.

    One from before a cron was edited stands for the nearest of today's. One from before the inputs were
    edited counts only if there is no doubt which row it was.
    """
    times = defaultdict(list)
    for at, row in due:
        times[row.work].append(at)
    works = {row.work for row in (*schedule.triggers, *schedule.disabled_triggers)}
    exact, moved = (defaultdict[tuple[datetime, str], list[Slot]](list) for _ in range(2))
    for slot in recorded:
        own = times[work := next(iter(works)) if len(works) == 1 else slot.work]
        if own and slot.cause in {Cause.SCHEDULE, Cause.BACKFILL}:
            after = bisect_left(own, slot.due_at)
            _, nearest = min((abs(at - slot.due_at), at) for at in own[max(after - 1, 0) : after + 1])
            (exact if nearest == slot.due_at else moved)[nearest, work].append(slot)
    return moved | exact
