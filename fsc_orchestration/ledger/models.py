"""The models in the manifests, the CSV rows that build them, and the run logs that are still to be read."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from fsc_orchestration.ledger import schema, system_state
from fsc_orchestration.ledger.model import Slot
from fsc_orchestration.schedules.model import Key

_VERSION = "models version"


class Model(Struct, frozen=True, gc=False):
    """A model, seed, snapshot, function or source, copied here so that no reader needs a manifest."""

    relation: str
    repo: str
    name: str
    kind: str
    parents: tuple[str, ...] = ()
    max_age_seconds: float | None = None
    """From its own `freshness` or `meta`, in place of what its schedules imply. 0: it is never overdue."""

    @property
    def is_source(self) -> bool:
        return self.kind == "source"


class Builder(Struct, frozen=True, kw_only=True):
    """What a CSV row builds, as learnt from its successful runs."""

    repo: str
    workflow: str
    work: str
    builds: tuple[str, ...] = ()
    dropped: dict[str, int] = {}
    """Models that it used to build, each with the number of successful runs that have left it out since."""
    usual_gaps: dict[str, int] = {}
    """Models that came back after being left out, each with the most runs in a row that it sat out."""
    started_at: datetime | None = None
    """When the latest of those runs began."""
    seconds: float = 0
    """How long a run usually takes."""
    window_seconds: float | None = None
    """The freshness window that Dagster gives its models. Stored, since it is slow to work out."""

    @property
    def key(self) -> Key:
        return Key(self.repo, self.workflow)


class RunLog(Struct, frozen=True):
    slot_id: int
    attempt: int
    repo: str
    workflow: str
    work: str
    ended_at: datetime


class Shown(Struct, frozen=True, gc=False):
    """What Dagster was last told of a model's state."""

    state: str
    summary: str
    """A digest of all that was shown, which differs when there is something new to show."""
    check_summary: str | None
    """The same for its health check, if it has one."""
    troubled_at: datetime | None
    """When it was last shown in a state that needs that check."""


def version(db: Connection) -> int:
    """Return a number that changes whenever a model's state may have."""
    return system_state.cursor(db, _VERSION)


def note_change(db: Connection) -> None:
    system_state.save_cursor(db, _VERSION, version(db) + 1)


def read(db: Connection) -> dict[str, Model]:
    rows: Sequence[Any] = db.execute(select(schema.models)).all()
    return {row[0]: Model(*row) for row in rows}


def save(db: Connection, changed: Collection[Model], removed: Collection[str]) -> None:
    for table, gone in (
        (schema.models, [*removed, *(model.relation for model in changed)]),
        (schema.shown_models, list(removed)),
    ):
        if gone:
            db.execute(
                delete(table).where(table.c.relation == bindparam("gone")), [{"gone": r} for r in gone]
            )
    if changed:
        db.execute(insert(schema.models), [asdict(model) for model in changed])
    note_change(db)


def builders(db: Connection, key: Key | None = None) -> list[Builder]:
    query = select(schema.builders).filter_by(**(key._asdict() if key else {}))
    found = [Builder(**row) for row in db.execute(query).mappings()]
    return sorted(found, key=lambda builder: (builder.key, builder.work))


def save_builder(db: Connection, builder: Builder, *, in_place_of: Collection[Builder] = ()) -> None:
    for old in in_place_of:
        db.execute(delete(schema.builders).filter_by(**old.key._asdict(), work=old.work))
    system_state.upsert(db, schema.builders, **asdict(builder))
    note_change(db)


def save_window(db: Connection, builder: Builder) -> None:
    one = update(schema.builders).filter_by(**builder.key._asdict(), work=builder.work)
    db.execute(one.values(window_seconds=builder.window_seconds))
    note_change(db)


def shown(db: Connection) -> dict[str, Shown]:
    rows: Sequence[Any] = db.execute(select(schema.shown_models)).all()
    return {relation: Shown(*rest) for relation, *rest in rows}


def troubled_since(db: Connection, start: datetime, limit: int) -> frozenset[str]:
    columns = schema.shown_models.c
    latest = select(columns.relation).where(columns.troubled_at >= start)
    return frozenset(db.scalars(latest.order_by(columns.troubled_at.desc(), columns.relation).limit(limit)))


def save_shown(db: Connection, by_relation: Mapping[str, Shown]) -> None:
    for relation, each in by_relation.items():
        system_state.upsert(db, schema.shown_models, relation=relation, **asdict(each))


def unread_logs(db: Connection) -> list[RunLog]:
    """Oldest first."""
    logs = schema.run_logs
    query = select(*(logs.c[name] for name in RunLog.__struct_fields__)).where(~logs.c.is_read)
    rows: Sequence[Any] = db.execute(query.order_by(logs.c.ended_at, logs.c.slot_id)).all()
    return [RunLog(*row) for row in rows]


def add_log(db: Connection, slot: Slot) -> RunLog:
    """Put an ended attempt's log in line to be read, unless it is or has been there."""
    assert slot.ended_at
    log = RunLog(slot.id, slot.attempt, slot.repo, slot.workflow, slot.work, slot.ended_at)
    if not db.execute(select(schema.run_logs).filter_by(slot_id=slot.id, attempt=slot.attempt)).first():
        db.execute(insert(schema.run_logs), asdict(log) | {"is_read": False})
    return log


def mark_log_read(db: Connection, log: RunLog) -> None:
    one = update(schema.run_logs).filter_by(slot_id=log.slot_id, attempt=log.attempt)
    db.execute(one.values(is_read=True))
    note_change(db)


def prune_read_logs(db: Connection, before: datetime) -> None:
    db.execute(delete(schema.run_logs).where(schema.run_logs.c.is_read, schema.run_logs.c.ended_at < before))


def is_unread(db: Connection, log: RunLog) -> bool:
    one = select(schema.run_logs).filter_by(slot_id=log.slot_id, attempt=log.attempt, is_read=False)
    return db.execute(one).first() is not None
