"""Deleting old runs and events, a little at a time. Dagster has no call that deletes a single event."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from dagster import AssetKey, DagsterInstance, DagsterRunStatus, EventLogEntry, RunsFilter
from dagster._core.storage.event_log.schema import (
    AssetCheckExecutionsTable,
    SqlEventLogStorageTable,
)
from dagster_shared.serdes import deserialize_value
from sqlalchemy import ColumnElement, case, delete, exists, select

from fsc_orchestration.defs.internals.runs import has_worker
from fsc_orchestration.defs.internals.storage import event_index

_PAGE = 200
_ENDED = [DagsterRunStatus.SUCCESS, DagsterRunStatus.FAILURE, DagsterRunStatus.CANCELED]
_RUNLESS = ""
_LATEST_STATE = ["ASSET_MATERIALIZATION", "ASSET_MATERIALIZATION_PLANNED"]
_events, _checks = SqlEventLogStorageTable, AssetCheckExecutionsTable


def prune_runs(instance: DagsterInstance, tag: str, values: Sequence[str], before: datetime) -> Iterator[int]:
    """Delete ended runs that carry `tag`, but none that holds an asset's or a check's latest state."""
    cursor = None
    old = RunsFilter(statuses=_ENDED, updated_before=before, tags={tag: list(values)})
    while runs := instance.get_runs(old, cursor=cursor, limit=_PAGE, ascending=True):
        kept = _holding_latest(instance, [run.run_id for run in runs])
        cursor = next((run.run_id for run in reversed(runs) if run.run_id in kept), cursor)
        doomed = [run for run in runs if run.run_id not in kept]
        with event_index(instance) as db:
            db.execute(delete(_checks).where(_checks.c.run_id.in_([run.run_id for run in doomed])))
        for run in doomed:
            if has_worker(run):
                instance.compute_log_manager.delete_logs(prefix=[run.run_id])
            instance.delete_run(run.run_id)
            yield 1


def prune_runless_events(instance: DagsterInstance, tag: str, before: datetime) -> Iterator[int]:
    """Delete asset events that carry `tag` and belong to no run, but each asset's latest."""
    is_old = _events.c.timestamp < _naive(before)
    # Dagster indexes only its own tags, so each candidate is read to find ours.
    candidate = case((is_old & _has_later_event(), _events.c.event))
    page = select(_events.c.id, is_old, candidate).where(_events.c.run_id == _RUNLESS).order_by(_events.c.id)
    cursor = 0
    while True:
        with event_index(instance) as db:
            rows: Sequence[Any] = db.execute(page.where(_events.c.id > cursor).limit(_PAGE * 5)).all()
        ids = [event_id for event_id, _, event in rows if event and tag in event_tags(event)]
        with event_index(instance) as db:
            db.execute(delete(_events).where(_events.c.id.in_(ids)))
        if not any(old for _, old, _ in rows):
            return
        cursor = rows[-1][0]
        yield len(ids)


def prune_checks(
    instance: DagsterInstance, checks: Collection[tuple[AssetKey, str]], before: datetime
) -> Iterator[int]:
    """Delete the results of `checks` that belong to no run, but the latest of each."""
    ours = {(key.to_string(), name) for key, name in checks}
    old = select(
        _checks.c.id, _checks.c.evaluation_event_storage_id, _checks.c.asset_key, _checks.c.check_name
    )
    old = old.where(_checks.c.run_id == _RUNLESS, _checks.c.evaluation_event_timestamp < _naive(before))
    old = old.where(_checks.c.check_name.in_({name for _, name in ours}), _has_later_result())
    with event_index(instance) as db:
        rows = [row for row in db.execute(old) if (row[2], row[3]) in ours]
    for page in (rows[start : start + _PAGE] for start in range(0, len(rows), _PAGE)):
        with event_index(instance) as db:
            db.execute(delete(_events).where(_events.c.id.in_([row[1] for row in page])))
            db.execute(delete(_checks).where(_checks.c.id.in_([row[0] for row in page])))
        yield len(page)


def event_tags(stored_event: str) -> Mapping[str, str]:
    entry = deserialize_value(stored_event, EventLogEntry)
    event = entry.asset_materialization or entry.asset_observation
    return (event and event.tags) or {}


def _holding_latest(instance: DagsterInstance, run_ids: Collection[str]) -> set[str]:
    events = select(_events.c.run_id).where(_events.c.run_id.in_(run_ids), _events.c.asset_key.is_not(None))
    # The concatenation keeps SQLite on the run's index, and off the event type's.
    events = events.where(_events.c.dagster_event_type.concat("").in_(_LATEST_STATE))
    checks = select(_checks.c.run_id).where(_checks.c.run_id.in_(run_ids))
    with event_index(instance) as db:
        return {
            *db.scalars(events.where(~_has_later_event())),
            *db.scalars(checks.where(~_has_later_result())),
        }


def _has_later_event() -> ColumnElement[bool]:
    later = _events.alias()
    same = (later.c[name] == _events.c[name] for name in ("asset_key", "dagster_event_type"))
    return exists().where(*same, later.c.id > _events.c.id)


def _has_later_result() -> ColumnElement[bool]:
    later = _checks.alias()
    same = (later.c[name] == _checks.c[name] for name in ("asset_key", "check_name"))
    return exists().where(*same, later.c.id > _checks.c.id)


def _naive(instant: datetime) -> datetime:
    return instant.replace(tzinfo=None)
