"""The ledger's tables. Their names carry a prefix, because Dagster's tables may share the database."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Float,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    false,
)

from fsc_orchestration.ledger.column_types import Document, Instant, Prose, RowId, Word
from fsc_orchestration.ledger.model import Cause, Diagnosis, Reason, Request, State
from fsc_orchestration.schedules.model import Schedule, Trigger

metadata = MetaData()

schedules = Table(
    "fsc_schedules",
    metadata,
    Column("repo", Text, primary_key=True),
    Column("workflow", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("definition", Document(Schedule), nullable=False),
    Column("follows", Boolean, nullable=False),
    Column("next_due_at", Instant),
    Column("planned_at", Instant),
    Column("learnt_timeouts", Document(dict[str, float]), nullable=False, server_default="{}"),
    Column("runs_checked_at", Instant),
    Column("shown_on", Boolean),
    Column("shown_at", Instant),
    Index("fsc_schedules_name", "name", unique=True),
    Index("fsc_schedules_next", "next_due_at"),
)

removed_rows = Table(
    "fsc_removed_rows",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("repo", Text, nullable=False),
    Column("workflow", Text, nullable=False),
    Column("trigger", Document(Trigger), nullable=False),
    Column("removed_at", Instant, nullable=False),
    Column("expires_at", Instant, nullable=False),
    Column("with_most_rows", Boolean, nullable=False),
)

# What each `a & b` row still waits for, once the first of its workflows has succeeded.
awaited = Table(
    "fsc_awaited",
    metadata,
    Column("repo", Text, primary_key=True),
    Column("workflow", Text, primary_key=True),
    Column("join_name", Text, primary_key=True),
    Column("upstream", Text, primary_key=True),
    Column("since", Instant, nullable=False),
    Column("expected_by", Instant, nullable=False),
)

# The repos in each running scheduler's fsc.toml. They differ during a rolling deploy.
repo_lists = Table(
    "fsc_repo_lists",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("repos", Document(frozenset[str]), nullable=False),
    Column("seen_at", Instant, nullable=False),
)

slots = Table(
    "fsc_slots",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("repo", Text, nullable=False),
    Column("workflow", Text, nullable=False),
    Column("due_at", Instant, nullable=False),
    Column("sequence", Integer, nullable=False, server_default="0"),
    Column("work", Text, nullable=False, server_default=""),
    Column("cause", Word(Cause), nullable=False),
    Column("asked_by", Prose),
    Column("asked_at", Instant),
    Column("released_at", Instant),
    Column("request", Document(Request), nullable=False),
    Column("state", Word(State), nullable=False),
    Column("reason_code", Word(Reason)),
    Column("reason", Prose, nullable=False),
    Column("missed", Boolean, nullable=False),
    Column("row_was_missing", Boolean, nullable=False, server_default=false()),
    Column("search_from", Instant),
    Column("resend_at", Instant),
    Column("trust_lists_at", Instant),
    Column("recheck_at", Instant),
    Column("retry_at", Instant),
    Column("cancel_again_at", Instant),
    Column("first_sent_at", Instant),
    Column("sent_at", Instant),
    Column("http_status", Integer),
    Column("unclear_replies", Integer, nullable=False),
    Column("run_id", BigInteger),
    Column("run_url", Text),
    Column("attempt", Integer, nullable=False),
    Column("retries_used", Integer, nullable=False),
    Column("started_at", Instant),
    Column("ended_at", Instant),
    Column("unseen_since", Instant),
    Column("conclusion", Text),
    Column("cancelled_by", Prose),
    Column("is_replaced", Boolean, nullable=False, server_default=false()),
    Column("duplicate_run_url", Text),
    Column("diagnosis", Document(Diagnosis)),
    Index("fsc_slots_key", "repo", "workflow", "due_at", "sequence", unique=True),
    Index("fsc_slots_work", "repo", "workflow", "work", "due_at"),
    Index("fsc_slots_revision", "revision", unique=True),
    Index("fsc_slots_due", "due_at"),
    Index("fsc_slots_state", "state"),
    Index("fsc_slots_run", "run_id"),
)

slot_events = Table(
    "fsc_slot_events",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("slot_id", BigInteger, nullable=False),
    Column("at", Instant, nullable=False),
    Column("state", Word(State), nullable=False),
    Column("reason_code", Word(Reason)),
    Column("reason", Prose, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("run_url", Text),
    Column("started_at", Instant),
    Column("ended_at", Instant),
    Column("conclusion", Text),
    Column("diagnosis", Document(Diagnosis)),
    Index("fsc_slot_events_slot", "slot_id"),
)

# The last minute's requests, which every dispatcher counts against the pace of their credential.
dispatches = Table(
    "fsc_dispatches",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("sent_at", Instant, nullable=False),
    Column("credential", Text, nullable=False, server_default="default"),
)

pause_changes = Table(
    "fsc_pause_changes",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("action", Text, nullable=False),
    Column("scope", Text, nullable=False),
    Column("pause_id", BigInteger),
    Column("made_by", Prose, nullable=False),
    Column("made_at", Instant, nullable=False),
    Column("note", Prose, nullable=False),
    Column("until", Instant),
    Column("starts_at", Instant),
    Column("catches_up", Boolean, nullable=False, server_default=false()),
)

incidents = Table(
    "fsc_incidents",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("subject", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("repo", Text),
    Column("workflow", Text),
    Column("route", Text, nullable=False),
    Column("title", Prose, nullable=False),
    Column("detail", Prose, nullable=False),
    Column("began_at", Instant, nullable=False),
    Column("opened_at", Instant, nullable=False),
    Column("notified_at", Instant),
    Column("closed_at", Instant),
    Index("fsc_incidents_closed", "closed_at"),
    Index("fsc_incidents_subject", "subject", "closed_at"),
)

outbox = Table(
    "fsc_outbox",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("route", Text, nullable=False),
    Column("event", Text, nullable=False),
    Column("incident", Text, nullable=False),
    Column("title", Prose, nullable=False),
    Column("body", Prose, nullable=False),
    Column("created_at", Instant, nullable=False),
    Column("sent_to", Text, nullable=False),
)

node_results = Table(
    "fsc_node_results",
    metadata,
    Column("relation", Text, primary_key=True),
    Column("test", Text, primary_key=True),
    Column("repo", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("message", Prose),
    Column("failing_rows", BigInteger),
    Column("seconds", Float),
    Column("finished_at", Instant, nullable=False),
    Column("last_built_at", Instant),
    Column("workflow", Text),
    Column("run_url", Text),
    Column("is_native", Boolean, nullable=False),
    Column("is_shown", Boolean, nullable=False),
    Index("fsc_node_results_shown", "is_shown", "relation", "test"),
)

models = Table(
    "fsc_models",
    metadata,
    Column("relation", Text, primary_key=True),
    Column("repo", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("parents", Document(tuple[str, ...]), nullable=False),
    Column("max_age_seconds", Float),
)

shown_models = Table(
    "fsc_shown_models",
    metadata,
    Column("relation", Text, primary_key=True),
    Column("state", Text, nullable=False),
    Column("summary", Text, nullable=False),
    Column("check_summary", Text),
    Column("troubled_at", Instant),
)

builders = Table(
    "fsc_builders",
    metadata,
    Column("repo", Text, primary_key=True),
    Column("workflow", Text, primary_key=True),
    Column("work", Text, primary_key=True),
    Column("builds", Document(tuple[str, ...]), nullable=False),
    Column("dropped", Document(dict[str, int]), nullable=False, server_default="{}"),
    Column("usual_gaps", Document(dict[str, int]), nullable=False, server_default="{}"),
    Column("started_at", Instant),
    Column("seconds", Float, nullable=False, server_default="0"),
    Column("window_seconds", Float),
)

run_logs = Table(
    "fsc_run_logs",
    metadata,
    Column("slot_id", BigInteger, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("repo", Text, nullable=False),
    Column("workflow", Text, nullable=False),
    Column("work", Text, nullable=False),
    Column("ended_at", Instant, nullable=False),
    Column("is_read", Boolean, nullable=False),
    Index("fsc_run_logs_read", "is_read", "ended_at"),
)

heartbeats = Table(
    "fsc_heartbeats",
    metadata,
    Column("stage", Text, primary_key=True),
    Column("worked_at", Instant),
    Column("error", Prose),
)

cursors = Table(
    "fsc_cursors",
    metadata,
    Column("name", Text, primary_key=True),
    Column("position", BigInteger, nullable=False),
)

uptime = Table(
    "fsc_uptime",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("awake_since", Instant, nullable=False),
    Column("noted_at", Instant, nullable=False),
    Column("revision", BigInteger, nullable=False),
)

problems = Table(
    "fsc_problems",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("source", Text, nullable=False),
    Column("repo", Text, nullable=False),
    Column("workflow", Prose),
    Column("file", Prose, nullable=False),
    Column("line", Integer, nullable=False),
    Column("what", Prose, nullable=False),
    Column("fix", Prose, nullable=False),
    Column("severity", Text, nullable=False),
)

disabled_workflows = Table(
    "fsc_disabled_workflows",
    metadata,
    Column("repo", Text, primary_key=True),
    Column("workflow", Text, primary_key=True),
)

repo_switches = Table(
    "fsc_repo_switches",
    metadata,
    Column("repo", Text, primary_key=True),
    Column("shown_on", Boolean, nullable=False),
    Column("shown_at", Instant, nullable=False),
)

failed_jobs = Table(
    "fsc_failed_jobs",
    metadata,
    Column("job", Text, primary_key=True),
    Column("error", Prose, nullable=False),
)

api_statuses = Table(
    "fsc_api_statuses",
    metadata,
    Column("credential", Text, primary_key=True),
    Column("heard_at", Instant, nullable=False),
    Column("blocked_until", Instant, nullable=False),
    Column("serial_until", Instant, nullable=False),
    Column("strikes", Integer, nullable=False),
    Column("remaining", Integer),
    Column("limit", Integer),
    Column("resets_at", Instant, nullable=False),
    Column("working_since", Instant),
    Column("failing_since", Instant),
    Column("failure", Prose),
    Column("rejected", Boolean, nullable=False),
)

denials = Table(
    "fsc_denials",
    metadata,
    Column("repo", Text, primary_key=True),
    Column("since", Instant, nullable=False),
    Column("message", Prose, nullable=False),
)
