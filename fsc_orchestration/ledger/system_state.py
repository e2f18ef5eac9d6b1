"""Small named values that stages leave for one another."""

from datetime import datetime
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, bindparam, insert, select, update

from fsc_orchestration.ledger.schema import facts
from fsc_orchestration.schedules.model import Problem

T = TypeVar("T")

_GET = select(facts.c.value).where(facts.c.name == bindparam("fact"))
_SET = update(facts).where(facts.c.name == bindparam("fact"))


class Fact(Generic[T]):
    def __init__(self, name: str, shape: Any, default: T) -> None:
        self._name, self._shape, self._default = name, shape, default

    def get(self, db: Connection) -> T:
        stored = db.scalar(_GET, {"fact": self._name})
        return self._default if stored is None else msgspec.json.decode(stored, type=self._shape)

    def set(self, db: Connection, value: T) -> None:
        stored = msgspec.json.encode(value).decode()
        if not db.execute(_SET, {"fact": self._name, "value": stored}).rowcount:
            db.execute(insert(facts), {"name": self._name, "value": stored})


class Beat(Struct, frozen=True):
    """When a stage last did its work, and why its latest try failed, if it did."""

    worked_at: datetime | None = None
    error: str | None = None


def beat(stage: str) -> Fact[Beat]:
    return Fact(f"beat {stage}", Beat, Beat())


def cursor(reader: str) -> Fact[int]:
    """The last slot revision that `reader` has dealt with."""
    return Fact(f"cursor {reader}", int, 0)


PROBLEMS: Fact[dict[str, tuple[Problem, ...]]] = Fact("problems", dict[str, tuple[Problem, ...]], {})
"""What is wrong with each repo's CSV."""

UNREACHABLE = "GitHub"
"""Stands for the file in a problem that is GitHub's, not the CSV's."""

MANIFEST_PROBLEMS: Fact[tuple[Problem, ...]] = Fact("manifest problems", tuple[Problem, ...], ())

CATALOG_VERSION: Fact[int] = Fact("catalog version", int, 0)
"""Rises whenever a schedule is added, edited or removed."""

DISABLED_WORKFLOWS: Fact[dict[str, tuple[str, ...]]] = Fact("disabled", dict[str, tuple[str, ...]], {})
"""For each repo, the workflows that GitHub has disabled."""

FAILED_JOBS: Fact[dict[str, str]] = Fact("failed jobs", dict[str, str], {})
"""Our own Dagster jobs whose latest run failed, each with its error."""
