"""What the stages leave for one another, apart from slots: heartbeats, cursors and problems."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, Table, bindparam, delete, insert, select, update

from fsc_orchestration.ledger import schema
from fsc_orchestration.schedules.model import Problem
from fsc_orchestration.times import LONG_AGO

UNREACHABLE = "GitHub"
"""Stands for the file in a problem that is GitHub's, not the CSV's."""

_SCHEDULES_VERSION = "schedules version"
_HEARTBEATS = select(schema.heartbeats)
_CURSOR = select(schema.cursors.c.position).where(schema.cursors.c.name == bindparam("name"))
_PROBLEMS = select(*(schema.problems.c[name] for name in Problem.__struct_fields__))
_PROBLEMS = _PROBLEMS.where(schema.problems.c.source == bindparam("source")).order_by(schema.problems.c.id)


class Heartbeat(Struct, frozen=True):
    """When a stage last did its work, and why its latest try failed, if it did."""

    worked_at: datetime | None = None
    error: str | None = None


class Uptime(Struct, frozen=True):
    awake_since: datetime = LONG_AGO
    noted_at: datetime = LONG_AGO
    revision: int = 0
    """Missed slots up to this revision have already been reported."""


def upsert(db: Connection, table: Table, **row: Any) -> None:
    """Safe on both databases, since writers take turns."""
    key = (column == row[column.name] for column in table.primary_key)
    if not db.execute(update(table).where(*key).values(row)).rowcount:
        db.execute(insert(table), row)


def heartbeats(db: Connection) -> defaultdict[str, Heartbeat]:
    return defaultdict(Heartbeat, {row.stage: Heartbeat(*row[1:]) for row in db.execute(_HEARTBEATS)})


def save_heartbeat(db: Connection, stage: str, heartbeat: Heartbeat) -> None:
    upsert(db, schema.heartbeats, stage=stage, **asdict(heartbeat))


def uptime(db: Connection) -> Uptime:
    row = db.execute(select(schema.uptime)).first()
    return Uptime(*row[1:]) if row else Uptime()


def save_uptime(db: Connection, value: Uptime) -> None:
    upsert(db, schema.uptime, id=1, **asdict(value))


def cursor(db: Connection, reader: str) -> int:
    """Give the last slot revision that `reader` has dealt with."""
    return int(db.scalar(_CURSOR, {"name": reader}) or 0)


def save_cursor(db: Connection, reader: str, revision: int) -> None:
    upsert(db, schema.cursors, name=reader, position=revision)


def reset_cursors(db: Connection) -> None:
    db.execute(delete(schema.cursors).where(schema.cursors.c.name != _SCHEDULES_VERSION))


def schedules_version(db: Connection) -> int:
    """Give a number that rises whenever a schedule is added, edited or removed."""
    return cursor(db, _SCHEDULES_VERSION)


def note_new_schedules_version(db: Connection) -> None:
    save_cursor(db, _SCHEDULES_VERSION, schedules_version(db) + 1)


def csv_problems(db: Connection) -> dict[str, tuple[Problem, ...]]:
    by_repo = defaultdict(list)
    for problem in _problems(db, "csv"):
        by_repo[problem.repo].append(problem)
    return {repo: tuple(found) for repo, found in by_repo.items()}


def save_csv_problems(db: Connection, by_repo: Mapping[str, Iterable[Problem]]) -> None:
    _save_problems(db, "csv", tuple(problem for found in by_repo.values() for problem in found))


def workflow_problems(db: Connection) -> tuple[Problem, ...]:
    """Give the rows that can be read, but that their workflow files do not fit."""
    return _problems(db, "workflow")


def row_problems(db: Connection) -> dict[str, tuple[Problem, ...]]:
    """Give what is wrong with each repo's rows, in the CSV or against its workflow files. Errors first."""
    by_repo = defaultdict(list, {repo: list(found) for repo, found in csv_problems(db).items()})
    for problem in workflow_problems(db):
        by_repo[problem.repo].append(problem)
    return {
        repo: tuple(sorted(found, key=lambda p: p.severity != "error")) for repo, found in by_repo.items()
    }


def save_workflow_problems(db: Connection, problems: Iterable[Problem]) -> None:
    _save_problems(db, "workflow", tuple(problems))


def manifest_problems(db: Connection) -> tuple[Problem, ...]:
    return _problems(db, "manifest")


def save_manifest_problems(db: Connection, problems: Iterable[Problem]) -> None:
    _save_problems(db, "manifest", tuple(problems))


def disabled_workflows(db: Connection) -> dict[str, tuple[str, ...]]:
    """Give each repo's workflows that GitHub has disabled."""
    by_repo = defaultdict(list)
    for row in db.execute(select(schema.disabled_workflows)):
        by_repo[row.repo].append(row.workflow)
    return {repo: tuple(sorted(names)) for repo, names in by_repo.items()}


def save_disabled_workflows(db: Connection, repo: str, workflows: Collection[str]) -> None:
    db.execute(delete(schema.disabled_workflows).where(schema.disabled_workflows.c.repo == repo))
    _insert(db, schema.disabled_workflows, [{"repo": repo, "workflow": name} for name in set(workflows)])


def repo_switches(db: Connection) -> dict[str, tuple[bool, datetime]]:
    """Give the position in which we last saw, or put, each repo's switch in Dagster, and when."""
    return {row.repo: (row.shown_on, row.shown_at) for row in db.execute(select(schema.repo_switches))}


def save_repo_switch(db: Connection, repo: str, *, shown_on: bool, shown_at: datetime) -> None:
    upsert(db, schema.repo_switches, repo=repo, shown_on=shown_on, shown_at=shown_at)


def failed_jobs(db: Connection) -> dict[str, str]:
    """Give our own Dagster jobs whose latest run failed, each with its error."""
    return {row.job: row.error for row in db.execute(select(schema.failed_jobs))}


def save_failed_jobs(db: Connection, errors: Mapping[str, str]) -> None:
    db.execute(delete(schema.failed_jobs))
    _insert(db, schema.failed_jobs, [{"job": job, "error": error} for job, error in errors.items()])


def _problems(db: Connection, source: str) -> tuple[Problem, ...]:
    return tuple(Problem(**row) for row in db.execute(_PROBLEMS, {"source": source}).mappings())


def _save_problems(db: Connection, source: str, problems: tuple[Problem, ...]) -> None:
    if problems != _problems(db, source):
        db.execute(delete(schema.problems).where(schema.problems.c.source == source))
        _insert(db, schema.problems, [asdict(problem) | {"source": source} for problem in problems])


def _insert(db: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        db.execute(insert(table), rows)
