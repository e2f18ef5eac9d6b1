"""The second format. Nothing here imports the product's types, which go on changing."""

import hashlib
import json
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, DateTime, Float, Integer, Text, false, insert, text

revision = "0002"
down_revision = "0001"

_ID = BigInteger().with_variant(Integer(), "sqlite")


def upgrade() -> None:
    _upgrade_schedules()
    _upgrade_slots()
    _upgrade_pauses()
    op.add_column("fsc_dispatches", Column("credential", Text, nullable=False, server_default="default"))
    op.create_table(
        "fsc_removed_rows",
        Column("id", _ID, primary_key=True),
        Column("repo", Text, nullable=False),
        Column("workflow", Text, nullable=False),
        Column("trigger", Text, nullable=False),
        Column("removed_at", DateTime, nullable=False),
        Column("expires_at", DateTime, nullable=False),
        Column("with_most_rows", Boolean, nullable=False),
    )
    op.create_table(
        "fsc_repo_lists",
        Column("id", _ID, primary_key=True),
        Column("repos", Text, nullable=False),
        Column("seen_at", DateTime, nullable=False),
    )
    op.create_table(
        "fsc_node_results",
        Column("repo", Text, primary_key=True),
        Column("is_test", Boolean, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("status", Text, nullable=False),
        Column("seconds", Float),
        Column("finished_at", DateTime, nullable=False),
        Column("last_built_at", DateTime),
        Column("workflow", Text),
        Column("run_url", Text),
    )


def _run(sql: str, rows: Iterable[dict[str, Any]]) -> None:
    if parameters := list(rows):
        op.get_bind().execute(text(sql), parameters)


def _rows(sql: str, **parameters: object) -> list[Any]:
    return list(op.get_bind().execute(text(sql), parameters))


def _work(asked: dict[str, Any]) -> str:
    parts = [asked.get("ref"), sorted(asked.get("inputs", {}).items()), asked.get("dbt")]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12] if any(parts) else ""


def _upgrade_schedules() -> None:
    op.add_column("fsc_schedules", Column("learnt_timeouts", Text, nullable=False, server_default="{}"))
    op.add_column("fsc_schedules", Column("planned_at", DateTime))
    op.execute(
        "UPDATE fsc_schedules SET planned_at = (SELECT max(due_at) FROM fsc_slots"
        " WHERE repo = fsc_schedules.repo AND workflow = fsc_schedules.workflow)"
    )
    learnt = _rows("SELECT name, definition, learnt_timeout FROM fsc_schedules WHERE learnt_timeout > 0")
    _run(
        "UPDATE fsc_schedules SET learnt_timeouts = :timeouts WHERE name = :name",
        (
            {"name": name, "timeouts": json.dumps({_work(t): seconds for t in json.loads(rows)["triggers"]})}
            for name, rows, seconds in learnt
        ),
    )
    op.drop_column("fsc_schedules", "learnt_timeout")


def _upgrade_slots() -> None:
    op.add_column("fsc_slots", Column("sequence", Integer, nullable=False, server_default="0"))
    op.add_column("fsc_slots", Column("work", Text, nullable=False, server_default=""))
    op.add_column("fsc_slots", Column("row_was_missing", Boolean, nullable=False, server_default=false()))
    op.add_column("fsc_slots", Column("search_from", DateTime))
    works = ((id, _work(json.loads(request))) for id, request in _rows("SELECT id, request FROM fsc_slots"))
    _run("UPDATE fsc_slots SET work = :work WHERE id = :id", ({"id": id, "work": w} for id, w in works if w))
    op.drop_index("fsc_slots_key", "fsc_slots")
    op.create_index("fsc_slots_key", "fsc_slots", ["repo", "workflow", "due_at", "sequence"], unique=True)
    op.create_index("fsc_slots_work", "fsc_slots", ["repo", "workflow", "work", "due_at"])


def _upgrade_pauses() -> None:
    """In the first format the latest matching flip won, and a resume was also a start."""
    changes = op.create_table(
        "fsc_pause_changes",
        Column("id", _ID, primary_key=True),
        Column("action", Text, nullable=False),
        Column("scope", Text, nullable=False),
        Column("pause_id", BigInteger),
        Column("made_by", Text, nullable=False),
        Column("made_at", DateTime, nullable=False),
        Column("note", Text, nullable=False),
        Column("until", DateTime),
    )

    def record(flip: Any, action: str, **values: object) -> int:
        made = {
            "scope": flip.scope or "*",
            "made_by": flip.made_by,
            "made_at": flip.made_at,
            "note": flip.note,
        }
        statement = insert(changes).values(action=action, **made | values).returning(changes.c.id)
        return int(op.get_bind().execute(statement).scalar_one())

    live: dict[str, int] = {}
    flips = text("SELECT * FROM fsc_flips ORDER BY id").columns(made_at=DateTime, until=DateTime)
    for flip in op.get_bind().execute(flips).all():
        if flip.scope is None:
            record(flip, "start_all" if flip.is_on else "undo_start_all")
            continue
        for scope in list(live):
            if scope == flip.scope or (flip.is_on and _is_name(scope) and fnmatchcase(scope, flip.scope)):
                record(flip, "end", scope=scope, pause_id=live.pop(scope))
            elif flip.is_on and not _is_name(scope) and _may_match(scope, flip.scope):
                record(flip, "exempt", pause_id=live[scope])
        if flip.is_on:
            record(flip, "start")
        else:
            live[flip.scope] = record(flip, "pause", until=flip.until)
    op.drop_table("fsc_flips")


def _is_name(scope: str) -> bool:
    return not any(mark in scope for mark in "*?[")


def _may_match(glob: str, scope: str) -> bool:
    return not _is_name(scope) or fnmatchcase(scope, glob)
