"""What each `a & b` row still waits for. It has no entry until the first of its workflows succeeds."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, delete, insert, select

from fsc_orchestration.ledger.schema import awaited
from fsc_orchestration.schedules.model import Key, Trigger


class Awaited(Struct, frozen=True, kw_only=True):
    repo: str
    workflow: str
    join_name: str
    upstream: str
    since: datetime
    expected_by: datetime


def read(db: Connection) -> dict[Key, list[Awaited]]:
    found = defaultdict(list)
    for row in db.execute(select(awaited).order_by(awaited.c.upstream)).mappings():
        found[Key(row["repo"], row["workflow"])].append(Awaited(**row))
    return dict(found)


def by_row(db: Connection, key: Key, row: Trigger) -> set[str]:
    return set(db.scalars(select(awaited.c.upstream).filter_by(**key._asdict(), join_name=row.join_name)))


def add(db: Connection, new: Iterable[Awaited]) -> None:
    db.execute(insert(awaited), [asdict(each) for each in new])


def remove(db: Connection, key: Key, row: Trigger, upstream: Key | None = None) -> None:
    """Stop waiting for one workflow, or for all of them."""
    which = {"upstream": str(upstream)} if upstream else {}
    db.execute(delete(awaited).filter_by(**key._asdict(), join_name=row.join_name, **which))
