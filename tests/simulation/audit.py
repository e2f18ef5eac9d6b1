"""Holding the ledger, after a storm, against what really happened on the fake GitHub."""

from collections import Counter, defaultdict
from datetime import timedelta
from itertools import pairwise

from msgspec.structs import replace

from fsc_orchestration.ledger.model import Cause, Reason, State
from tests.simulation.storm import identity

FAULTS = (
    "doubled",
    "lost",
    "without a reason",
    "wrong run",
    "wrong result",
    "early",
    "overlapping",
    "bad after",
    "bad backfill",
    "run while paused",
    "silent",
)
_RESULTS = {
    "success": {State.SUCCEEDED},
    "failure": {State.FAILED},
    # Until GitHub lists the run that displaced it, it looks like any other cancel.
    "cancelled": {State.SUPERSEDED, State.CANCELLED},
}
_TOLD_WITHIN = timedelta(minutes=20)


def audit(storm):
    """Give the slots, and for each kind of fault those that show it."""
    slots, faults = storm.rig.slots(), defaultdict(list)
    by_key = defaultdict(list)
    for slot in slots:
        by_key[slot.key].append(slot)
    for row in storm.rows:
        of_workflow = by_key[row.repo, row.workflow]
        own = [slot for slot in of_workflow if slot.request.inputs.get("mode", "") == row.mode]
        backfills, own = [s for s in own if s.is_backfill], [s for s in own if not s.is_backfill]
        faults["bad backfill"] += _backfill_faults(storm, row, backfills)
        if row.every:
            recorded = Counter(slot.due_at for slot in own)
            faults["lost"] += [(row, at) for at in _due_times(storm, row) if recorded[at] != 1]
        elif "&" in row.after:
            faults["bad after"] += [] if _joins_once(storm, row, own, by_key) else [row]
        elif not _follows_each_success(storm, row, own, by_key[row.repo, "job0"]):
            faults["bad after"].append(row)
        for slot in (*own, *(slot for slot in backfills if slot.sent_at and slot.state is not State.PLANNED)):
            for fault in _faults_of(storm, row, slot, own):
                faults[fault].append(slot)
        if row.overlap in {"skip", "wait"}:
            ids = sorted(slot.run_id for slot in of_workflow if slot.run_id)
            runs = map(storm.rig.stand_in.runs_by_id.get, ids)
            faults["overlapping"] += [b for a, b in pairwise(runs) if b.created_at < a.latest.ends_at]
    return slots, {fault: found for fault, found in faults.items() if found}


def _due_times(storm, row):
    minutes = int((storm.ended - storm.began).total_seconds() // 60)
    instants = (storm.began + timedelta(minutes=n) for n in range(1, minutes + 1))
    return [instant for instant in instants if instant.minute % row.every == 0]


def _follows_each_success(storm, row, own, upstream):
    runs_by_id = storm.rig.stand_in.runs_by_id
    made = defaultdict(list)
    for (key, *_), runs in storm.made.items():
        made[key] += map(runs_by_id.get, runs)
    true_successes = sum(run.latest.conclusion == "success" for run in made[row.repo, "job0"])
    ends = [slot.ended_at for slot in upstream if slot.state is State.SUCCEEDED]
    # Of the successes that came while the row was gone, only the last is caught up.
    in_gaps = (
        sum(gap.since <= end <= gap.until for end in ends) for gap in storm.gaps if gap.repo == row.repo
    )
    return (
        len(ends) - sum(max(count - 1, 0) for count in in_gaps) <= len(own) <= len(ends)
        and all(slot.cause is Cause.AFTER for slot in own)
        and len(made[row.repo, row.workflow]) <= true_successes
    )


def _joins_once(storm, row, own, by_key):
    """Each run uses up a success of both, so there are never more runs than either has successes."""
    successes = [
        [s for s in by_key[row.repo, name] if s.state is State.SUCCEEDED] for name in row.after.split(" & ")
    ]
    made = sum(len(runs) for (key, *_), runs in storm.made.items() if key == (row.repo, row.workflow))
    fewest = min(map(len, successes))
    return min(fewest, 1) <= len(own) <= fewest and made <= fewest


def _backfill_faults(storm, row, backfills):
    """Each slot is planned once and sent in order, alone. Only the last pause may leave some planned."""
    ranges = [(start, end) for start, end, name in storm.backfilled if name == f"{row.repo}/{row.workflow}"]
    minutes = (
        end - timedelta(minutes=n) for start, end in ranges for n in range(1, (end - start).seconds // 60 + 1)
    )
    # A refusal ends a backfill, so asking again rightly plans it anew.
    due = [slot.due_at for slot in backfills]
    if (sorted(set(due)) if any(s.state is State.REFUSED for s in backfills) else due) != sorted(
        at for at in minutes if at.minute % row.every == 0
    ):
        yield row
    stopped = {Reason.PAUSED, Reason.BACKFILL_TURN, Reason.BACKFILL_STOPPED, Reason.ROW_REMOVED}
    yield from (slot for slot in backfills if not slot.sent_at and slot.reason_code not in stopped)
    runs = [storm.rig.stand_in.runs_by_id[run] for slot in backfills for run in storm.made[identity(slot)]]
    in_order = sorted(runs, key=lambda run: run.id)
    yield from (later for first, later in pairwise(in_order) if later.created_at < first.attempts[0].ends_at)


def _faults_of(storm, row, slot, own):
    runs_by_id, made = storm.rig.stand_in.runs_by_id, storm.made[identity(slot)]
    if len(made) > 1 and not _cannot_be_told_apart(storm, row, slot, runs_by_id[made[0]], own):
        yield "doubled"
    # A restored ledger may not know of a slot's run, and may take another run of the same work for it.
    known = [slot.run_id] if slot.run_id in storm.forgotten else [r for r in made if r not in storm.forgotten]
    if slot.run_id != (known[-1] if known else None):
        yield "wrong run"
    if slot.is_open or (slot.state is not State.SUCCEEDED and not slot.reason):
        yield "without a reason"
    if not known and not _is_excused(storm, row, slot, own[-1]):
        yield "lost"
    if (
        storm.began <= slot.due_at < storm.ended
        and not known
        and not made
        and not _was_asked_for(row, slot)
        and not _was_told(storm, slot)
    ):
        yield "silent"
    if (
        made
        and not _is_misdated(slot)
        and any(
            _covers(p, slot) and p.since < slot.due_at and not _was_caught_up(p, slot) for p in storm.pauses
        )
    ):
        yield "run while paused"
    for run in map(runs_by_id.get, known):
        if slot.state not in _RESULTS[run.latest.conclusion] or len(run.attempts) > 1 + row.retries:
            yield "wrong result"
        if run.inputs.get("mode", "") != row.mode:
            yield "wrong run"
        created_at = run.created_at - timedelta(seconds=storm.rig.stand_in.clock_skew)
        if run.id in made and created_at < slot.due_at.replace(microsecond=0) and not _is_misdated(slot):
            yield "early"


def _cannot_be_told_apart(storm, row, slot, run, own):
    """The documented limit: a forgotten run that was made late, when it could be another slot's."""
    rivals = (each for each in storm.rows if each is not row and (each.repo, each.workflow) == slot.key)
    made_at = run.created_at - timedelta(seconds=storm.rig.stand_in.clock_skew - 2)
    due_times = (at for each in rivals for at in _due_times(storm, each))
    claimants = (
        other
        for other in own
        if other is not slot
        and (other.search_from or other.missed)
        and other.run_id in {run.id, None}
        and made_at - timedelta(minutes=5) <= other.due_at <= made_at
    )
    return run.id in storm.forgotten and (
        any(slot.due_at <= at <= made_at for at in due_times) or any(claimants)
    )


def _is_misdated(slot):
    """An `after` slot is due when it is recorded, which a clock that was ahead put in the future."""
    return slot.cause is Cause.AFTER and slot.sent_at is not None and slot.sent_at < slot.due_at


def _was_caught_up(pause, slot):
    return pause.catches_up and slot.released_at is not None and slot.released_at >= pause.until


def _covers(pause, slot):
    is_its = slot.repo.startswith(pause.repo) and pause.workflow in {None, slot.workflow}
    return is_its and (pause.until is None or slot.due_at < pause.until)


def _is_excused(storm, row, slot, newest):
    """A slot may go without a run only by a rule that its row, or a person, asked for."""
    match slot.state:
        case State.PAUSED:
            # A resume at the slot's very instant may come just after it was recorded.
            just_before = replace(slot, due_at=slot.due_at - timedelta.resolution)
            return any(_covers(p, just_before) and str(p.since)[:19] in slot.reason for p in storm.pauses)
        case State.TOO_LATE:
            return row.max_late == "2m"
        case State.SUPERSEDED:
            return newest.due_at > slot.due_at or newest.id > slot.id
        case State.OVERLAPPED:
            return row.overlap == "skip"
        case State.REFUSED:
            return storm.rig.workflow(row.workflow, row.repo).state != "active"
        case State.CANCELLED:
            return "row was removed" in slot.reason
    return False


def _was_asked_for(row, slot):
    """Whether it was right not to run it, and not just unavoidable."""
    by_overlap = row.overlap != "allow" and not slot.missed
    return slot.state is State.PAUSED or (slot.state in {State.OVERLAPPED, State.SUPERSEDED} and by_overlap)


def _was_told(storm, slot):
    times = (*storm.red[slot.key], *storm.red[None])
    return any(slot.due_at <= at <= slot.due_at + _TOLD_WITHIN for at in times)
