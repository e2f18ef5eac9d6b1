"""The ledger's slots as a data frame. A fleet's two months are too many to make objects of."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals
from sqlalchemy import Connection, Select, Text, cast, func, select

from fsc_orchestration.health.recent_slots import RESULT_STATES, UNPROCESSABLE
from fsc_orchestration.ledger.model import Cause, State
from fsc_orchestration.ledger.schema import slot_events, slots
from fsc_orchestration.schedules.model import Key

_TIMES = ("due_at", "sent_at", "started_at", "ended_at")
_WORDS = ("name", "work", "cause", "state")
_BATCH = 20_000


def read_history(
    db: Connection, keys: Collection[Key] | None, start: datetime, end: datetime
) -> pd.DataFrame:
    """Give the slots due in [start, end), oldest first. `seconds` is the run time of all attempts."""
    columns, is_due = slots.c, (slots.c.due_at >= start) & (slots.c.due_at < end)
    query = select(
        columns.id,
        (columns.repo + "/" + columns.workflow).label("name"),
        columns.work,
        columns.attempt,
        func.coalesce(columns.http_status, 0).label("http_status"),
        (columns.is_replaced | columns.cancelled_by.is_not(None)).label("is_cancel_requested"),
        *(cast(columns[name], Text).label(name) for name in ("cause", "state", *_TIMES)),
    )
    frame = _fetch(db, query.where(is_due).order_by(columns.due_at))
    if keys is not None:
        frame = frame[frame["name"].isin([str(key) for key in keys])]
    events = slot_events.c
    earlier = _fetch(
        db,
        select(events.slot_id, *(cast(func.max(events[name]), Text).label(name) for name in _TIMES[2:]))
        .join(slots, columns.id == events.slot_id)
        .where(is_due, events.attempt < columns.attempt)
        .group_by(events.slot_id, events.attempt),
    )
    earlier_seconds = _seconds(earlier).groupby(earlier["slot_id"]).sum()
    was_stopped = (
        (frame["state"] == State.CANCELLED)
        & frame["sent_at"].notna()
        & ~frame["is_cancel_requested"].astype(bool)
    )
    was_mistyped = (frame["cause"] == Cause.MANUAL) & (frame["http_status"] == UNPROCESSABLE)
    return frame.assign(
        last_seconds=_seconds(frame),
        seconds=_seconds(frame).fillna(0) + frame["id"].map(earlier_seconds).fillna(0),
        is_success=frame["state"] == State.SUCCEEDED,
        is_result=(frame["state"].isin([str(state) for state in RESULT_STATES]) & ~was_mistyped)
        | was_stopped,
    )


def _fetch(db: Connection, query: Select[tuple[object, ...]]) -> pd.DataFrame:
    """In batches, so that only a few rows at a time are Python objects."""
    with db.execute(query) as result:
        names = list(result.keys())
        batches = [_as_columns(rows, names) for rows in iter(lambda: result.cursor.fetchmany(_BATCH), [])]
    columns = zip(names, zip(*batches or [_as_columns([], names)], strict=True), strict=True)
    return pd.DataFrame({name: _joined(name, parts) for name, parts in columns})


def _as_columns(rows: Sequence[Any], names: Sequence[str]) -> list[Any]:
    cells = np.array(rows, dtype=object).reshape(-1, len(names))
    return [
        pd.Categorical.from_codes(*_coded(column))
        if name in _WORDS
        else column.astype("datetime64[us]" if name in _TIMES else int)
        for name, column in zip(names, cells.T, strict=True)
    ]


def _coded(words: Any) -> tuple[Any, pd.Index[str]]:
    codes, distinct = pd.factorize(words)
    return codes, pd.Index(distinct, dtype=str)


def _joined(name: str, parts: Sequence[Any]) -> Any:
    if name in _WORDS:
        return union_categoricals(list(parts))
    whole = np.concatenate(parts)
    return pd.to_datetime(whole, utc=True) if name in _TIMES else whole


def _seconds(frame: pd.DataFrame) -> pd.Series[float]:
    spans: pd.Series[pd.Timedelta] = frame["ended_at"] - frame["started_at"]
    return spans.dt.total_seconds()
