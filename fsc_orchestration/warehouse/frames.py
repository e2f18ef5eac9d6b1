"""Ledger rows as pandas frames, typed for their tables."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

import pandas as pd
from msgspec.structs import asdict
from sqlalchemy import Connection

from fsc_orchestration.health.report import report
from fsc_orchestration.ledger import catalog
from fsc_orchestration.ledger.records import Slot
from fsc_orchestration.schedules.model import Trigger
from fsc_orchestration.warehouse.tables import SCHEDULES, SLOTS, Table

# Nullable throughout: with NumPy's types, one missing run id would turn the others into floats.
_DTYPES = {"varchar": "string", "bigint": "Int64", "double": "Float64", "boolean": "boolean"}


def slots_frame(slots: Iterable[Slot]) -> pd.DataFrame:
    return _frame(SLOTS, [_slot_row(slot) for slot in slots])


def schedules_frame(db: Connection, now: datetime) -> pd.DataFrame:
    """Every schedule, with the verdict that `fsc status` gives on it."""
    entries = catalog.entries(db)
    rows = [
        {
            **status.key._asdict(),
            "schedule": "; ".join(dict.fromkeys(map(_when, entries[status.key].schedule.triggers))),
            "is_on": status.is_on,
            "healthy": status.healthy,
            "health": status.condition,
            "exported_at": now,
        }
        for status in report(db, now).schedules
        if status.key in entries  # The CSV may change between the two reads.
    ]
    return _frame(SCHEDULES, rows)


def _slot_row(slot: Slot) -> dict[str, object]:
    return asdict(slot) | {
        "is_open": slot.is_open,
        "lag_seconds": None if slot.lag is None else slot.lag.total_seconds(),
        "duration_seconds": None if slot.duration is None else slot.duration.total_seconds(),
    }


def _when(trigger: Trigger) -> str:
    if trigger.cron is None:
        return f"after {trigger.after}"
    return trigger.cron if trigger.timezone == "UTC" else f"{trigger.cron} {trigger.timezone}"


def _frame(table: Table, rows: Sequence[Mapping[str, object]]) -> pd.DataFrame:
    return pd.DataFrame(
        {name: _column([row[name] for row in rows], kind) for name, kind in table.columns.items()}
    )


def _column(values: list[object], kind: str) -> pd.Series:
    if kind == "datetime":
        return pd.Series(pd.DatetimeIndex(values, dtype="datetime64[us, UTC]").tz_localize(None))
    return pd.Series(values, dtype=_DTYPES[kind])
