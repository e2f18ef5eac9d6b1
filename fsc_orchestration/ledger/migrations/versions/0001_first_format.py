"""The first format."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, DateTime, Float, Integer, Text

revision = "0001"
down_revision = None

_ID = BigInteger().with_variant(Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "fsc_schedules",
        Column("repo", Text, primary_key=True),
        Column("workflow", Text, primary_key=True),
        Column("name", Text, nullable=False),
        Column("definition", Text, nullable=False),
        Column("follows", Boolean, nullable=False),
        Column("next_due_at", DateTime),
        Column("learnt_timeout", Float),
        Column("shown_on", Boolean),
        Column("shown_at", DateTime),
    )
    op.create_index("fsc_schedules_name", "fsc_schedules", ["name"], unique=True)
    op.create_index("fsc_schedules_next", "fsc_schedules", ["next_due_at"])
    op.create_table(
        "fsc_slots",
        Column("id", _ID, primary_key=True),
        Column("revision", BigInteger, nullable=False),
        Column("repo", Text, nullable=False),
        Column("workflow", Text, nullable=False),
        Column("due_at", DateTime, nullable=False),
        Column("cause", Text, nullable=False),
        Column("asked_by", Text),
        Column("request", Text, nullable=False),
        Column("state", Text, nullable=False),
        Column("reason", Text, nullable=False),
        Column("missed", Boolean, nullable=False),
        Column("not_before", DateTime),
        Column("first_sent_at", DateTime),
        Column("sent_at", DateTime),
        Column("http_status", Integer),
        Column("unclear_replies", Integer, nullable=False),
        Column("run_id", BigInteger),
        Column("run_url", Text),
        Column("attempt", Integer, nullable=False),
        Column("retries_used", Integer, nullable=False),
        Column("started_at", DateTime),
        Column("ended_at", DateTime),
        Column("unseen_since", DateTime),
        Column("conclusion", Text),
        Column("cancelled_by", Text),
        Column("rival_url", Text),
        Column("diagnosis", Text),
    )
    op.create_index("fsc_slots_due", "fsc_slots", ["due_at"])
    op.create_index("fsc_slots_key", "fsc_slots", ["repo", "workflow", "due_at"], unique=True)
    op.create_index("fsc_slots_revision", "fsc_slots", ["revision"], unique=True)
    op.create_index("fsc_slots_run", "fsc_slots", ["run_id"])
    op.create_index("fsc_slots_state", "fsc_slots", ["state"])
    op.create_table(
        "fsc_dispatches",
        Column("id", _ID, primary_key=True),
        Column("sent_at", DateTime, nullable=False),
    )
    op.create_table(
        "fsc_flips",
        Column("id", _ID, primary_key=True),
        Column("scope", Text),
        Column("is_on", Boolean, nullable=False),
        Column("made_by", Text, nullable=False),
        Column("made_at", DateTime, nullable=False),
        Column("note", Text, nullable=False),
        Column("until", DateTime),
    )
    op.create_table(
        "fsc_incidents",
        Column("id", _ID, primary_key=True),
        Column("subject", Text, nullable=False),
        Column("kind", Text, nullable=False),
        Column("repo", Text),
        Column("workflow", Text),
        Column("route", Text, nullable=False),
        Column("title", Text, nullable=False),
        Column("detail", Text, nullable=False),
        Column("began_at", DateTime, nullable=False),
        Column("opened_at", DateTime, nullable=False),
        Column("told_at", DateTime),
        Column("closed_at", DateTime),
    )
    op.create_index("fsc_incidents_closed", "fsc_incidents", ["closed_at"])
    op.create_index("fsc_incidents_subject", "fsc_incidents", ["subject", "closed_at"])
    op.create_table(
        "fsc_outbox",
        Column("id", _ID, primary_key=True),
        Column("route", Text, nullable=False),
        Column("event", Text, nullable=False),
        Column("incident", Text, nullable=False),
        Column("title", Text, nullable=False),
        Column("body", Text, nullable=False),
        Column("created_at", DateTime, nullable=False),
        Column("sent_to", Text, nullable=False),
    )
    op.create_table(
        "fsc_facts",
        Column("name", Text, primary_key=True),
        Column("value", Text, nullable=False),
    )
