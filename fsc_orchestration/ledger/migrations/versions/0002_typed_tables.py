"""The second format. Nothing here imports the product's types, which go on changing."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from alembic import op
from sqlalchemy import Boolean, Column, DateTime, Float, Integer, Text, text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _upgrade_schedules()
    _upgrade_slots()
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
    op.add_column("fsc_slots", Column("search_from", DateTime))
    works = ((id, _work(json.loads(request))) for id, request in _rows("SELECT id, request FROM fsc_slots"))
    _run("UPDATE fsc_slots SET work = :work WHERE id = :id", ({"id": id, "work": w} for id, w in works if w))
    op.drop_index("fsc_slots_key", "fsc_slots")
    op.create_index("fsc_slots_key", "fsc_slots", ["repo", "workflow", "due_at", "sequence"], unique=True)
    op.create_index("fsc_slots_work", "fsc_slots", ["repo", "workflow", "work", "due_at"])
