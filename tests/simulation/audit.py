"""Holding the ledger, after a storm, against what really happened on the stand-in."""

from collections import Counter, defaultdict
from datetime import timedelta
from itertools import pairwise

from fsc_orchestration.ledger.records import Cause, State

FAULTS = (
    "doubled",
    "lost",
    "without a reason",
    "wrong run",
    "wrong result",
    "early",
    "overlapping",
    "bad after",
)
_RESULTS = {
    "success": {State.SUCCEEDED},
    "failure": {State.FAILED},
    # Until GitHub lists the run that displaced it, it looks like any other cancel.
    "cancelled": {State.SUPERSEDED, State.CANCELLED},
}


def audit(storm):
    """Give the slots, and for each kind of fault those that show it."""
    slots, faults = storm.rig.slots(), defaultdict(list)
    by_key = defaultdict(list)
    for slot in slots:
        by_key[slot.key].append(slot)
    for row in storm.rows:
        own = by_key[row.repo, row.workflow]
        if row.every:
            recorded = Counter(slot.due_at for slot in own)
            faults["lost"] += [(row, at) for at in _due_times(storm, row) if recorded[at] != 1]
        else:
            successes = [slot for slot in by_key[row.repo, "job0"] if slot.state is State.SUCCEEDED]
            if len(own) != len(successes) or any(slot.cause is not Cause.AFTER for slot in own):
                faults["bad after"].append(row)
        for slot in own:
            for fault in _faults_of(storm, row, slot, own[-1]):
                faults[fault].append(slot)
        if row.overlap in {"skip", "wait"}:
            runs = [storm.rig.stand_in.runs_by_id[run] for slot in own for run in storm.made[slot.id]]
            runs.sort(key=lambda run: run.id)
            faults["overlapping"] += [b for a, b in pairwise(runs) if b.created_at < a.latest.ends_at]
    return slots, {fault: found for fault, found in faults.items() if found}


def _due_times(storm, row):
    minutes = int((storm.ended - storm.began).total_seconds() // 60)
    instants = (storm.began + timedelta(minutes=n) for n in range(1, minutes + 1))
    return [instant for instant in instants if instant.minute % row.every == 0]


def _faults_of(storm, row, slot, newest):
    made = storm.made[slot.id]
    if len(made) > 1:
        yield "doubled"
    if slot.run_id != (made[-1] if made else None):
        yield "wrong run"
    if slot.is_open or (slot.state is not State.SUCCEEDED and not slot.reason):
        yield "without a reason"
    if not made and not _is_excused(storm, row, slot, newest):
        yield "lost"
    for run in map(storm.rig.stand_in.runs_by_id.get, made):
        if slot.state not in _RESULTS[run.latest.conclusion] or len(run.attempts) > 1 + row.retries:
            yield "wrong result"
        if run.created_at - timedelta(seconds=storm.rig.stand_in.clock_skew) < slot.due_at.replace(
            microsecond=0
        ):
            yield "early"


def _is_excused(storm, row, slot, newest):
    """A slot may go without a run only by a rule that its row, or a person, asked for."""
    match slot.state:
        case State.PAUSED:
            return any(
                slot.repo.startswith(repo)
                and (until is None or slot.due_at < until)
                and str(since)[:19] in slot.reason
                for repo, since, until in storm.pauses
            )
        case State.TOO_LATE:
            return row.max_late == "2m"
        case State.SUPERSEDED:
            return newest.due_at > slot.due_at
        case State.OVERLAPPED:
            return row.overlap == "skip"
        case State.REFUSED:
            return storm.rig.workflow(row.workflow, row.repo).state != "active"
    return False
