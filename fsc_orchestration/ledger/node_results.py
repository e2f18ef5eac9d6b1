"""dbt's latest result for each model and test."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict, replace
from sqlalchemy import Connection, bindparam, delete, insert, select

from fsc_orchestration.ledger.schema import node_results

_BATCH = 500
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


def save(db: Connection, repo: str, results: Sequence[NodeResult]) -> None:
    """Keep the later of two results for a node, since logs may be read in any order."""
    for start in range(0, len(results), _BATCH):
        _save_batch(db, repo, results[start : start + _BATCH])


def _save_batch(db: Connection, repo: str, results: Sequence[NodeResult]) -> None:
    columns = node_results.c
    # Naming both values of is_test lets the primary key find the rows.
    query = _ALL.where(
        columns.repo == repo,
        columns.is_test.in_([False, True]),
        columns.name.in_([result.name for result in results]),
    )
    known = {(row["is_test"], row["name"]): NodeResult(**row) for row in db.execute(query).mappings()}
    changed = {}
    for result in results:
        old = known.get(node := (result.is_test, result.name), result)
        built_at = max(filter(None, (old.last_built_at, result.last_built_at)), default=None)
        latest = result if result.finished_at >= old.finished_at else old
        known[node] = changed[node] = replace(latest, last_built_at=built_at)
    rows = [asdict(result) for result in changed.values()]
    db.execute(_DELETE, rows)
    db.execute(insert(node_results), rows)
