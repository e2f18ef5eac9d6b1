"""dbt's latest result for each model and test."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from enum import StrEnum
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace
from sqlalchemy import Connection, Executable, bindparam, delete, insert, select, update

from fsc_orchestration.ledger import models
from fsc_orchestration.ledger.schema import node_results

SOURCE_FRESHNESS = "source_freshness"
"""The test under which the result of `dbt source freshness` is kept."""
_BATCH = 500


class Status(StrEnum):
    BUILT = "built"
    PASSED = "passed"
    WARNED = "warned"
    FAILED = "failed"
    SKIPPED = "skipped"
    UNKNOWN = "unknown"
    """A run that usually builds the model has ended, and its log does not say what became of it."""


class NodeResult(Struct, frozen=True, kw_only=True, gc=False):
    repo: str
    relation: str
    """The model that was built, or the model or source that was tested."""
    test: str = ""
    status: Status
    message: str | None = None
    failing_rows: int | None = None
    seconds: float | None = None
    finished_at: datetime
    last_built_at: datetime | None = None
    """Outlives later failures, and so tells how stale the table is."""
    workflow: str | None = None
    run_url: str | None = None
    is_native: bool = False
    """Dagster ran it, and so has its own event for a build or a test."""


_FIELDS = NodeResult.__struct_fields__
_STATUSES = {str(status): status for status in Status}
_columns = node_results.c
_ALL = select(*(_columns[name] for name in _FIELDS))
_IS_ONE = (_columns.relation == bindparam("of_relation")) & (_columns.test == bindparam("of_test"))


def of_models(db: Connection) -> list[NodeResult]:
    return _fetch(db, _ALL.where(_columns.test == ""))


def of_unpassed_tests(db: Connection) -> list[NodeResult]:
    return _fetch(db, _ALL.where(_columns.test != "", _columns.status != Status.PASSED))


def of_relations(db: Connection, relations: Collection[str]) -> list[NodeResult]:
    """Return the results of these models and of their tests."""
    return _fetch(db, _ALL.where(_columns.relation.in_(relations)))


def save(db: Connection, results: Sequence[NodeResult]) -> None:
    """Keep the later of two results for a node, since logs may be read in any order."""
    for start in range(0, len(results), _BATCH):
        batch = results[start : start + _BATCH]
        known = {(old.relation, old.test): old for old in of_relations(db, {new.relation for new in batch})}
        changed = {}
        for new in batch:
            old = known.get(node := (new.relation, new.test))
            if (merged := _merged(old, new) if old else new) != old:
                known[node] = changed[node] = merged
        if changed:
            _delete(db, changed)
            db.execute(
                insert(node_results), [asdict(each) | {"is_shown": False} for each in changed.values()]
            )
            models.note_change(db)


def unshown(db: Connection, limit: int) -> list[NodeResult]:
    """Return the results that Dagster has yet to be told of, each model's before its tests'."""
    query = _ALL.where(_columns.is_shown == False).order_by(_columns.relation, _columns.test)  # noqa: E712
    return _fetch(db, query.limit(limit))


def mark_shown(db: Connection, shown: Collection[NodeResult]) -> None:
    """A result that was replaced meanwhile stays unshown."""
    current = set(of_relations(db, {each.relation for each in shown}))
    if rows := [{"of_relation": each.relation, "of_test": each.test} for each in shown if each in current]:
        db.execute(update(node_results).where(_IS_ONE).values(is_shown=True), rows)


def forget_relations(db: Connection, relations: Collection[str]) -> None:
    if relations:
        of_one = delete(node_results).where(_columns.relation == bindparam("gone"))
        db.execute(of_one, [{"gone": relation} for relation in relations])


def forget(db: Connection, results: Collection[NodeResult]) -> None:
    if results:
        _delete(db, [(each.relation, each.test) for each in results])
        models.note_change(db)


def _merged(old: NodeResult, new: NodeResult) -> NodeResult:
    # A later skip must not hide the error that is still to be mended.
    hides_error = old.status is Status.FAILED and new.status is Status.SKIPPED
    latest = old if hides_error or new.finished_at < old.finished_at else new
    built_at = max(filter(None, (old.last_built_at, new.last_built_at)), default=None)
    return replace(latest, last_built_at=built_at)


def _delete(db: Connection, nodes: Iterable[tuple[str, str]]) -> None:
    rows = [{"of_relation": relation, "of_test": test} for relation, test in nodes]
    db.execute(delete(node_results).where(_IS_ONE), rows)


def _fetch(db: Connection, query: Executable) -> list[NodeResult]:
    rows: Sequence[Any] = db.execute(query).all()
    fields = (dict(zip(_FIELDS, row, strict=True)) for row in rows)
    return [NodeResult(status=_STATUSES[each.pop("status")], **each) for each in fields]
