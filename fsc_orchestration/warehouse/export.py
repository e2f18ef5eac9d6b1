"""Brings the warehouse up to date with the ledger."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import NamedTuple

import pandas as pd
from msgspec.structs import asdict
from sqlalchemy import Connection

from fsc_orchestration.health.report import report
from fsc_orchestration.ledger import node_results, slots, stored_schedules, system_state
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.model import Slot
from fsc_orchestration.schedules.model import Trigger
from fsc_orchestration.warehouse.tables import MODEL_RESULTS, SCHEDULES, SLOTS, TABLES, Table
from fsc_orchestration.warehouse.writer import Writer

BATCH_SIZE = 50_000
_EXPORTED_REVISION = "warehouse"
# Nullable throughout: with NumPy's types, one missing run id would turn the others into floats.
_DTYPES = {"varchar": "string", "bigint": "Int64", "double": "Float64", "boolean": "boolean"}


class Exported(NamedTuple):
    slots: int
    """New or changed since the last export."""
    schedules: int
    models: int


def export(
    ledger: Ledger, warehouse: AbstractContextManager[Writer], now: datetime, batch_size: int = BATCH_SIZE
) -> Exported | None:
    """Export what has changed, or return None if another export is running. Safe to kill and repeat."""
    with ledger.turn("export") as ours:
        if not ours:
            return None
        with warehouse as writer:
            writer.create_missing(TABLES)
            changed = _export_slots(ledger, writer, batch_size)
            with ledger.read() as db:
                schedules, models = schedules_frame(db, now), model_results_frame(db, now)
            writer.replace(SCHEDULES, schedules)
            writer.replace(MODEL_RESULTS, models)
    return Exported(changed, len(schedules), len(models))


def _export_slots(ledger: Ledger, writer: Writer, batch_size: int) -> int:
    # A batch lands whole or not at all, so the highest revision there is the high-water mark.
    mark, count = writer.max_value(SLOTS, "revision"), 0
    with ledger.read() as db:
        # A new or restored ledger gives revisions out again. Its own copy of the mark says from where.
        mark, newest = min(mark, system_state.cursor(db, _EXPORTED_REVISION)), slots.last_revision(db)
    while mark < newest:
        with ledger.read() as db:
            batch = slots.changed_since(db, mark, batch_size)
        mark, count = batch[-1].revision, count + len(batch)
        # Rows before the mark: a crash in between repeats a batch, and never skips one.
        writer.merge(SLOTS, slots_frame(batch))
        with ledger.write() as db:
            system_state.save_cursor(db, _EXPORTED_REVISION, mark)
    return count


def slots_frame(slots: Iterable[Slot]) -> pd.DataFrame:
    return _frame(SLOTS, [_slot_row(slot) for slot in slots])


def schedules_frame(db: Connection, now: datetime) -> pd.DataFrame:
    """Every schedule, with its health as `fsc status` shows it."""
    entries = stored_schedules.entries(db)
    rows = [
        {
            **status.key._asdict(),
            "schedule": "; ".join(
                dict.fromkeys(map(_describe_trigger, entries[status.key].schedule.triggers))
            ),
            "is_on": status.is_on,
            "healthy": status.healthy,
            "health": status.condition,
            "exported_at": now,
        }
        for status in report(db, now).schedules
        if status.key in entries  # The CSV may change between the two reads.
    ]
    return _frame(SCHEDULES, rows)


def model_results_frame(db: Connection, now: datetime) -> pd.DataFrame:
    rows = [asdict(model) | {"exported_at": now} for model in node_results.of_models(db)]
    return _frame(MODEL_RESULTS, rows)


def _slot_row(slot: Slot) -> dict[str, object]:
    return asdict(slot) | {
        # Views and dashboards join on the due time, so slots that share one are set a microsecond apart.
        "due_at": slot.due_at + timedelta(microseconds=slot.sequence),
        "is_open": slot.is_open,
        "lag_seconds": None if slot.lag is None else slot.lag.total_seconds(),
        "duration_seconds": None if slot.duration is None else slot.duration.total_seconds(),
    }


def _describe_trigger(trigger: Trigger) -> str:
    if trigger.cron is None:
        return f"after {trigger.after_text}"
    return trigger.cron if trigger.timezone == "UTC" else f"{trigger.cron} {trigger.timezone}"


def _frame(table: Table, rows: Sequence[Mapping[str, object]]) -> pd.DataFrame:
    return pd.DataFrame(
        {name: _column([row[name] for row in rows], kind) for name, kind in table.columns.items()}
    )


def _column(values: list[object], kind: str) -> pd.Series:
    if kind == "datetime":
        return pd.Series(pd.DatetimeIndex(values, dtype="datetime64[us, UTC]").tz_localize(None))
    return pd.Series(values, dtype=_DTYPES[kind])
