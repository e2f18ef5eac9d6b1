"""Saving a run's results in the ledger, and learning from them what its CSV row builds."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection

from fsc_orchestration.dbt.manifest.parser import dotted
from fsc_orchestration.dbt.results.log_parser import Result
from fsc_orchestration.health.recent_slots import works_of
from fsc_orchestration.ledger import models, node_results, stored_schedules
from fsc_orchestration.ledger.model import Cause, Slot
from fsc_orchestration.ledger.models import Builder
from fsc_orchestration.ledger.node_results import SOURCE_FRESHNESS, NodeResult, Status

# How much of a long run's duration is still allowed for after each shorter run.
_DURATION_DECAY = 0.9


class Origin(Struct, frozen=True, kw_only=True):
    """The run that results came from."""

    repo: str
    workflow: str | None
    run_url: str | None
    is_native: bool = False


class RunResults(Struct, frozen=True, kw_only=True):
    results: Sequence[Result]
    conclusion: str | None
    ended_at: datetime
    error: str | None = None
    why_incomplete: str | None = None
    """Set when the run may have built models that are not among the results."""


def save_results(db: Connection, origin: Origin, results: Iterable[Result], default_time: datetime) -> None:
    """Save the results whose model, or whose test's subject, the manifest knows."""
    rows = [
        NodeResult(
            repo=origin.repo,
            relation=dotted(result.key),
            test=SOURCE_FRESHNESS if result.is_freshness else result.name if result.is_test else "",
            status=result.status,
            message=result.message,
            failing_rows=result.failing_rows,
            seconds=result.seconds,
            finished_at=(finished_at := result.finished_at or default_time),
            last_built_at=finished_at if result.status is Status.BUILT else None,
            workflow=origin.workflow,
            run_url=origin.run_url,
            is_native=origin.is_native,
        )
        for result in results
        if result.key and not (result.is_test and result.status is Status.SKIPPED)
    ]
    node_results.save(db, rows)


def save_run_end(db: Connection, slot: Slot, origin: Origin, run: RunResults) -> list[str]:
    """Account for the row's usual models that the results lack. Returns those that dbt never came to."""
    known = models.builders(db, slot.key)
    seen = {dotted(result.key) for result in run.results if result.key and not result.is_test}
    absent = [name for row in known if row.work == slot.work for name in row.builds if name not in seen]
    unreached = []
    if run.why_incomplete:
        _save_absent(db, slot, origin, absent, Status.UNKNOWN, run.why_incomplete)
    elif run.conclusion in {"failure", "timed_out"}:
        unreached = absent
        why = "\n".join(filter(None, ["The run failed before dbt came to it.", run.error]))
        _save_absent(db, slot, origin, absent, Status.SKIPPED, why)
    _learn(db, slot, known, seen, run)
    return unreached


def next_builder(old: Builder, seen: Collection[str], *, saw_everything: bool) -> Builder:
    """Return what a row is known to build after one more run. Only a whole, good run can drop a model."""
    gaps = {
        name: max(runs, old.usual_gaps.get(name, 0)) for name, runs in old.dropped.items() if name in seen
    }
    dropped = {name: runs for name, runs in old.dropped.items() if name not in seen}
    if saw_everything:
        dropped = {name: dropped.get(name, 0) + 1 for name in (*dropped, *old.builds) if name not in seen}
    builds = sorted({*seen, *old.builds} - dropped.keys())
    return replace(old, builds=tuple(builds), dropped=dropped, usual_gaps=old.usual_gaps | gaps)


def _save_absent(
    db: Connection, slot: Slot, origin: Origin, relations: Iterable[str], status: Status, why: str
) -> None:
    absent = (Result(name=name, key=(name,), status=status, message=why) for name in relations)
    # Dated at the run's start, so that another workflow's build since then still stands.
    save_results(db, origin, absent, slot.active_since)


def _learn(db: Connection, slot: Slot, known: Sequence[Builder], seen: set[str], run: RunResults) -> None:
    entry = stored_schedules.entry(db, slot.key)
    works = set(works_of(entry.schedule)) if entry else set()
    if slot.work not in works and (entry or slot.cause is Cause.MANUAL):
        return  # Nothing repeats a run with inputs that no row has.
    old = next((row for row in known if row.work == slot.work), None)
    edited: list[Builder] = []
    if old is None:
        # A row whose selector was edited has new work, and still answers for what it built before.
        edited = [row for row in known if entry and row.work not in works]
        builds = tuple(name for row in edited for name in (*row.builds, *row.dropped))
        old = Builder(repo=slot.repo, workflow=slot.workflow, work=slot.work, builds=builds)
    # A retry runs only the jobs that failed, and logs may be read out of order.
    is_latest = slot.attempt == 1 and (old.started_at is None or old.started_at < slot.active_since)
    saw_everything = run.conclusion == "success" and not run.why_incomplete and is_latest
    new = next_builder(old, seen, saw_everything=saw_everything)
    if saw_everything:
        seconds = max((run.ended_at - slot.active_since).total_seconds(), old.seconds * _DURATION_DECAY)
        new = replace(new, started_at=slot.active_since, seconds=seconds)
    if new.builds or new.dropped:
        models.save_builder(db, new, in_place_of=edited)
