"""Schedules and slots, put straight into a ledger."""

from fsc_orchestration.config import Policy
from fsc_orchestration.dispatch.planner import record_manual
from fsc_orchestration.ledger import slots, stored_schedules
from fsc_orchestration.ledger.transitions import claim
from fsc_orchestration.schedules.model import Schedule, Trigger
from fsc_orchestration.times import utc_now


def add_native_row(ledger, repo, command, workflow="core", **policy):
    row = Trigger(cron="0 * * * *", dbt=command)
    schedule = Schedule(repo=repo, workflow=workflow, triggers=(row,), policy=Policy(**policy))
    with ledger.write() as db:
        stored_schedules.add(db, [schedule])
    return schedule


def claimed_slot(ledger, schedule, now=None):
    now = now or utc_now()
    with ledger.write() as db:
        return claim(db, record_manual(db, schedule, by="a test", now=now), now)


def reread(ledger, slot):
    with ledger.read() as db:
        return slots.by_ids(db, [slot.id])[0]
