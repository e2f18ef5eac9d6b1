"""The second format. Nothing here imports the product's types, which go on changing."""

import hashlib
import json
import sys
from collections.abc import Iterable
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from alembic import op
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Float,
    Integer,
    Text,
    column,
    false,
    insert,
    table,
    text,
)

revision = "0002"
down_revision = "0001"

_ID = BigInteger().with_variant(Integer(), "sqlite")
_SLOTS_AT_ONCE = 100_000
# The first format had only sentences. The first pattern that fits gives the code.
_REASON_CODES = """CASE
    WHEN reason = '' THEN NULL
    WHEN state = 'paused' THEN 'paused'
    WHEN state = 'overlapped' THEN 'overlap'
    WHEN state = 'skipped' THEN 'jobs_skipped'
    WHEN state = 'retrying' OR reason LIKE 'Retry %' THEN 'retry'
    WHEN reason LIKE '%SAML%' OR reason LIKE '%allow list%' THEN 'owner_blocks_us'
    WHEN state = 'refused' THEN 'refused'
    WHEN reason LIKE 'It could not be cancelled%' THEN 'cancel_refused'
    WHEN reason LIKE 'The scheduler was down%' THEN 'scheduler_was_down'
    WHEN reason LIKE 'The dbt code location%' THEN 'dbt_location_was_down'
    WHEN state = 'too_late' THEN 'past_max_late'
    WHEN state = 'superseded' AND cancelled_by IS NOT NULL THEN 'replaced'
    WHEN state = 'superseded' AND run_id IS NOT NULL THEN 'concurrency_group'
    WHEN state = 'superseded' THEN 'newer_slot'
    WHEN state = 'cancelled' AND cancelled_by IS NOT NULL THEN 'cancelled_on_request'
    WHEN state = 'cancelled' AND reason LIKE 'Its row%' THEN 'row_removed'
    WHEN state = 'cancelled' THEN 'run_cancelled'
    WHEN state = 'failed' AND reason LIKE '%retr%' THEN 'retry_called_off'
    WHEN state = 'failed' THEN 'run_failed'
    WHEN reason LIKE '%its run was found%' THEN 'run_found'
    WHEN reason LIKE 'Re-run%' THEN 'rerun'
    WHEN reason LIKE '%no run % appeared%' OR reason LIKE '%no run appeared%' THEN 'no_run_appeared'
    WHEN reason LIKE '%are behind%' OR reason LIKE '%cannot be listed%' THEN 'lists_behind'
    WHEN state = 'lost' THEN 'run_gone'
    WHEN reason LIKE '%without naming%' THEN 'run_not_named'
    WHEN state = 'unclear' THEN 'unclear_reply'
    WHEN state = 'waiting' AND reason LIKE '% run of %' THEN 'overlap'
    WHEN state = 'waiting' THEN 'deferred'
END"""
# One column, here under its new name resend_at, held five kinds of time.
_CONVERT_SLOTS = f"""UPDATE fsc_slots SET
    reason_code = {_REASON_CODES},
    resend_at = CASE WHEN run_id IS NULL AND state <> 'unclear' AND run_url IS NULL THEN resend_at END,
    trust_lists_at = CASE WHEN state = 'unclear' THEN resend_at END,
    retry_at = CASE WHEN state = 'retrying' THEN resend_at END,
    recheck_at = CASE WHEN state IN ('queued', 'running') AND unseen_since IS NOT NULL THEN resend_at END,
    cancel_again_at = CASE WHEN state IN ('queued', 'running')
        AND cancelled_by IS NOT NULL THEN resend_at END,
    is_replaced = coalesce(cancelled_by, '') = 'a newer slot',
    cancelled_by = nullif(cancelled_by, 'a newer slot')
WHERE id > :low AND id <= :high AND (reason <> '' OR resend_at IS NOT NULL OR cancelled_by IS NOT NULL)"""
_WITH_WORK = """SELECT id, request FROM fsc_slots WHERE id > :low AND id <= :high
    AND (request LIKE '%"ref":%' OR request LIKE '%"inputs":%' OR request LIKE '%"dbt":%')"""


def upgrade() -> None:
    """One transaction holds it all, so a ledger whose upgrade is killed stays as it was."""
    _create_tables()
    _upgrade_schedules()
    _upgrade_pauses()
    _upgrade_facts()
    _upgrade_slots()
    op.execute("ALTER TABLE fsc_incidents RENAME COLUMN told_at TO notified_at")
    op.add_column("fsc_dispatches", Column("credential", Text, nullable=False, server_default="default"))


def _create_tables() -> None:
    op.create_table(
        "fsc_slot_events",
        Column("id", _ID, primary_key=True),
        Column("slot_id", BigInteger, nullable=False),
        Column("at", DateTime, nullable=False),
        Column("state", Text, nullable=False),
        Column("reason_code", Text),
        Column("reason", Text, nullable=False),
        Column("attempt", Integer, nullable=False),
        Column("run_url", Text),
        Column("started_at", DateTime),
        Column("ended_at", DateTime),
        Column("conclusion", Text),
        Column("diagnosis", Text),
    )
    op.create_table(
        "fsc_heartbeats",
        Column("stage", Text, primary_key=True),
        Column("worked_at", DateTime),
        Column("error", Text),
    )
    op.create_table(
        "fsc_cursors",
        Column("name", Text, primary_key=True),
        Column("position", BigInteger, nullable=False),
    )
    op.create_table(
        "fsc_uptime",
        Column("id", Integer, primary_key=True),
        Column("awake_since", DateTime, nullable=False),
        Column("noted_at", DateTime, nullable=False),
        Column("revision", BigInteger, nullable=False),
    )
    op.create_table(
        "fsc_problems",
        Column("id", _ID, primary_key=True),
        Column("source", Text, nullable=False),
        Column("repo", Text, nullable=False),
        Column("workflow", Text),
        Column("file", Text, nullable=False),
        Column("line", Integer, nullable=False),
        Column("what", Text, nullable=False),
        Column("fix", Text, nullable=False),
        Column("severity", Text, nullable=False),
    )
    op.create_table(
        "fsc_disabled_workflows",
        Column("repo", Text, primary_key=True),
        Column("workflow", Text, primary_key=True),
    )
    op.create_table(
        "fsc_repo_switches",
        Column("repo", Text, primary_key=True),
        Column("shown_on", Boolean, nullable=False),
        Column("shown_at", DateTime, nullable=False),
    )
    op.create_table(
        "fsc_failed_jobs",
        Column("job", Text, primary_key=True),
        Column("error", Text, nullable=False),
    )
    op.create_table(
        "fsc_api_statuses",
        Column("credential", Text, primary_key=True),
        Column("heard_at", DateTime, nullable=False),
        Column("blocked_until", DateTime, nullable=False),
        Column("serial_until", DateTime, nullable=False),
        Column("strikes", Integer, nullable=False),
        Column("remaining", Integer),
        Column("limit", Integer),
        Column("resets_at", DateTime, nullable=False),
        Column("working_since", DateTime),
        Column("failing_since", DateTime),
        Column("failure", Text),
        Column("rejected", Boolean, nullable=False),
    )
    op.create_table(
        "fsc_denials",
        Column("repo", Text, primary_key=True),
        Column("since", DateTime, nullable=False),
        Column("message", Text, nullable=False),
    )
    op.create_index("fsc_slot_events_slot", "fsc_slot_events", ["slot_id"])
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
        "fsc_awaited",
        Column("repo", Text, primary_key=True),
        Column("workflow", Text, primary_key=True),
        Column("join_name", Text, primary_key=True),
        Column("upstream", Text, primary_key=True),
        Column("since", DateTime, nullable=False),
        Column("expected_by", DateTime, nullable=False),
    )
    op.create_table(
        "fsc_repo_lists",
        Column("id", _ID, primary_key=True),
        Column("repos", Text, nullable=False),
        Column("seen_at", DateTime, nullable=False),
    )
    op.create_table(
        "fsc_node_results",
        Column("relation", Text, primary_key=True),
        Column("test", Text, primary_key=True),
        Column("repo", Text, nullable=False),
        Column("status", Text, nullable=False),
        Column("message", Text),
        Column("failing_rows", BigInteger),
        Column("seconds", Float),
        Column("finished_at", DateTime, nullable=False),
        Column("last_built_at", DateTime),
        Column("workflow", Text),
        Column("run_url", Text),
        Column("is_native", Boolean, nullable=False),
        Column("is_shown", Boolean, nullable=False),
    )
    op.create_index("fsc_node_results_shown", "fsc_node_results", ["is_shown", "relation", "test"])
    op.create_table(
        "fsc_models",
        Column("relation", Text, primary_key=True),
        Column("repo", Text, nullable=False),
        Column("name", Text, nullable=False),
        Column("kind", Text, nullable=False),
        Column("parents", Text, nullable=False),
        Column("max_age_seconds", Float),
    )
    op.create_table(
        "fsc_shown_models",
        Column("relation", Text, primary_key=True),
        Column("state", Text, nullable=False),
        Column("summary", Text, nullable=False),
        Column("check_summary", Text),
        Column("troubled_at", DateTime),
    )
    op.create_table(
        "fsc_builders",
        Column("repo", Text, primary_key=True),
        Column("workflow", Text, primary_key=True),
        Column("work", Text, primary_key=True),
        Column("builds", Text, nullable=False),
        Column("dropped", Text, nullable=False, server_default="{}"),
        Column("usual_gaps", Text, nullable=False, server_default="{}"),
        Column("started_at", DateTime),
        Column("seconds", Float, nullable=False, server_default="0"),
        Column("window_seconds", Float),
    )
    op.create_table(
        "fsc_run_logs",
        Column("slot_id", BigInteger, primary_key=True),
        Column("attempt", Integer, primary_key=True),
        Column("repo", Text, nullable=False),
        Column("workflow", Text, nullable=False),
        Column("work", Text, nullable=False),
        Column("ended_at", DateTime, nullable=False),
        Column("is_read", Boolean, nullable=False),
    )
    op.create_index("fsc_run_logs_read", "fsc_run_logs", ["is_read", "ended_at"])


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
    op.add_column("fsc_schedules", Column("runs_checked_at", DateTime))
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
    op.add_column("fsc_slots", Column("is_replaced", Boolean, nullable=False, server_default=false()))
    op.add_column("fsc_slots", Column("reason_code", Text))
    for name in ("trust_lists_at", "recheck_at", "retry_at", "cancel_again_at", "asked_at", "released_at"):
        op.add_column("fsc_slots", Column(name, DateTime))
    # Renamed, since SQLite would write the whole table anew to drop one.
    op.execute("ALTER TABLE fsc_slots RENAME COLUMN not_before TO resend_at")
    op.execute("ALTER TABLE fsc_slots RENAME COLUMN rival_url TO duplicate_run_url")
    first, last = _rows("SELECT coalesce(min(id), 1), coalesce(max(id), 0) FROM fsc_slots")[0]

    def report(progress: str) -> None:
        if last - first >= _SLOTS_AT_ONCE:
            print(f"Upgrading the ledger: {progress}", file=sys.stderr, flush=True)

    work_of = cache(lambda request: _work(json.loads(request)))
    for low in range(first - 1, last, _SLOTS_AT_ONCE):
        report(f"{(low + 1 - first) / (last + 1 - first):.0%} of the slots. It is safe to interrupt.")
        batch = {"low": low, "high": low + _SLOTS_AT_ONCE}
        _run(_CONVERT_SLOTS, [batch])
        works = ({"id": id, "work": work_of(request)} for id, request in _rows(_WITH_WORK, **batch))
        _run("UPDATE fsc_slots SET work = :work WHERE id = :id", works)
    report("building index 1 of 2.")
    op.drop_index("fsc_slots_key", "fsc_slots")
    op.create_index("fsc_slots_key", "fsc_slots", ["repo", "workflow", "due_at", "sequence"], unique=True)
    report("building index 2 of 2.")
    op.create_index("fsc_slots_work", "fsc_slots", ["repo", "workflow", "work", "due_at"])
    report("saving.")


def _upgrade_facts() -> None:
    """Give each kind of JSON value its table. When a workflow's runs were last read is soon learnt again."""
    for name, stored in _rows("SELECT name, value FROM fsc_facts"):
        value, (kind, _, about) = json.loads(stored), name.rpartition(" ")
        if name == "catalog version":
            _insert("fsc_cursors", name="schedules version", position=value)
        elif name.startswith("cursor "):
            _insert("fsc_cursors", name=name.removeprefix("cursor "), position=value)
        elif kind == "beat":
            _insert("fsc_heartbeats", stage=about, **value)
        elif name == "vigil":
            _insert("fsc_uptime", id=1, **value)
        elif name == "github":
            _insert("fsc_api_statuses", credential="default", **value)
        elif name == "problems":
            for repo, problem in ((repo, problem) for repo, own in value.items() for problem in own):
                _insert("fsc_problems", source="csv", **problem | {"repo": repo})
        elif name == "manifest problems":
            for problem in value:
                _insert("fsc_problems", source="manifest", **problem)
        elif name == "disabled":
            for repo, workflow in {(repo, workflow) for repo, own in value.items() for workflow in own}:
                _insert("fsc_disabled_workflows", repo=repo, workflow=workflow)
        elif name == "failed jobs":
            for job, error in value.items():
                _insert("fsc_failed_jobs", job=job, error=error)
        elif name.startswith("dbt lessons "):
            repo, _, workflow = name.removeprefix("dbt lessons ").rpartition("/")
            asked = dict(value["asked_with"])
            work = _work({"ref": asked.pop("", "") or None, "inputs": asked})
            builds = json.dumps([".".join(relation) for relation in value["builds"]])
            _insert("fsc_builders", repo=repo, workflow=workflow, work=work, builds=builds)
    op.drop_table("fsc_facts")


def _insert(into: str, /, **row: Any) -> None:
    times = {name for name in row if name.endswith(("_at", "_until", "_since"))}
    for name, value in row.items():
        if isinstance(value, str):
            is_time = name in times
            row[name] = (
                datetime.fromisoformat(value).replace(tzinfo=None) if is_time else value.replace("\0", "?")
            )
    columns = (column(name, DateTime if name in times else None) for name in row)
    op.get_bind().execute(insert(table(into, *columns)), row)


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
        Column("starts_at", DateTime),
        Column("catches_up", Boolean, nullable=False, server_default=false()),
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
