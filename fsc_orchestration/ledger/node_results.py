"""dbt's latest result for each model and test."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict, replace
from sqlalchemy import Connection, bindparam, delete, insert, select

from fsc_orchestration.ledger.schema import node_results

_ALL = select(node_results)
_DELETE = delete(node_results).where(*(key == bindparam(key.name) for key in node_results.primary_key))


class NodeResult(Struct, frozen=True, kw_only=True):
    repo: str
    is_test: bool
    name: str
    """A model's relation, or a test's name."""
    status: str
    seconds: float | None = None
    finished_at: datetime
    last_built_at: datetime | None = None
    """Outlives later failures, and so tells how stale the table is."""
    workflow: str | None = None
    run_url: str | None = None


def read(db: Connection, repo: str | None = None) -> list[NodeResult]:
    query = _ALL if repo is None else _ALL.where(node_results.c.repo == repo)
    return [NodeResult(**row) for row in db.execute(query).mappings()]


def save(db: Connection, repo: str, results: Iterable[NodeResult]) -> None:
    """Keep the later of two results for a node, since logs may be read in any order."""
    known = {(result.is_test, result.name): result for result in read(db, repo)}
    changed = {}
    for result in results:
        old = known.get(node := (result.is_test, result.name), result)
        built_at = max(filter(None, (old.last_built_at, result.last_built_at)), default=None)
        latest = result if result.finished_at >= old.finished_at else old
        known[node] = changed[node] = replace(latest, last_built_at=built_at)
    if rows := [asdict(result) for result in changed.values()]:
        db.execute(_DELETE, rows)
        db.execute(insert(node_results), rows)
