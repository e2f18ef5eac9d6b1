"""Bringing the warehouse up to date with the ledger."""

from contextlib import AbstractContextManager
from datetime import datetime
from typing import NamedTuple

from fsc_orchestration.ledger import facts, slots
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.warehouse.frames import schedules_frame, slots_frame
from fsc_orchestration.warehouse.tables import SCHEDULES, SLOTS
from fsc_orchestration.warehouse.writer import Writer

BATCH_SIZE = 50_000
_LEDGER_MARK = facts.cursor("warehouse")


class Exported(NamedTuple):
    slots: int
    """New or changed since the last export."""
    schedules: int


def export(
    ledger: Ledger, warehouse: AbstractContextManager[Writer], now: datetime, batch_size: int = BATCH_SIZE
) -> Exported | None:
    """Export what has changed. It may stop at any point and be run again. None: another export is at it."""
    with ledger.turn("export") as ours:
        if not ours:
            return None
        with warehouse as writer:
            writer.create(SLOTS, SCHEDULES)
            changed = _export_slots(ledger, writer, batch_size)
            with ledger.read() as db:
                schedules = schedules_frame(db, now)
            writer.replace(SCHEDULES, schedules)
    return Exported(changed, len(schedules))


def _export_slots(ledger: Ledger, writer: Writer, batch_size: int) -> int:
    # A batch lands whole or not at all, so the highest revision there is the high-water mark.
    mark, count = writer.highest(SLOTS, "revision"), 0
    with ledger.read() as db:
        # A new or restored ledger gives revisions out again. Its own copy of the mark says from where.
        mark, newest = min(mark, _LEDGER_MARK.get(db)), slots.last_revision(db)
    while mark < newest:
        with ledger.read() as db:
            batch = slots.changed_since(db, mark, batch_size)
        mark, count = batch[-1].revision, count + len(batch)
        # Rows before the mark: a crash in between repeats a batch, and never skips one.
        writer.merge(SLOTS, slots_frame(batch))
        with ledger.write() as db:
            _LEDGER_MARK.set(db, mark)
    return count
