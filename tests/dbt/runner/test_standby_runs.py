"""Which slots get a standby, and what becomes of its Dagster run. A script that keeps count plays dbt."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from msgspec.structs import replace

from fsc_orchestration.config import Overlap
from fsc_orchestration.dbt.runner.slots import (
    MOST_STANDBYS,
    STANDBY_AHEAD,
    STANDBY_PATIENCE,
    Standby,
    wanting_standby,
)
from fsc_orchestration.defs import resources
from fsc_orchestration.defs.dbt.native_runs import dbt_command
from fsc_orchestration.defs.dbt.native_sensor import fsc_dbt_native_runs
from fsc_orchestration.dispatch.planner import new_slot
from fsc_orchestration.ledger import pauses, slots, stored_schedules, transitions
from fsc_orchestration.ledger.model import State
from fsc_orchestration.runs.manual import ask_to_cancel
from fsc_orchestration.times import utc_now
from tests.dbt.manifests import configure, write_files
from tests.dbt.projects import write_project
from tests.dbt.rows import add_native_row, claimed_slot, reread

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
SECOND = timedelta(seconds=1)


@pytest.fixture
def ledger(tmp_path, serve_config):
    write_project(tmp_path / "shop", {})
    write_files(tmp_path, {"dbt": '#!/bin/sh\necho "$@" >> ../started\n', "started": ""})
    (tmp_path / "dbt").chmod(0o755)
    serve_config(configure(tmp_path, ["shop"], 'dbt_executable = "./dbt"'))
    return resources.ledger()


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as opened:
        yield opened


def due_at_noon(ledger, workflow="core", *, is_on=True, **policy):
    schedule = add_native_row(ledger, "acme/shop", "run", workflow, **policy)
    with ledger.write() as db:
        pauses.record_start_variable(db, is_on, NOON - timedelta(days=1))
        stored_schedules.set_next_due(db, {schedule.key: NOON}, NOON)
    return schedule


def wanted(ledger, now=NOON - SECOND, standbys=()):
    with ledger.read() as db:
        return [slot.workflow for slot in wanting_standby(db, standbys, now)]


@pytest.mark.parametrize(
    ("before", "expected"),
    [(STANDBY_AHEAD + SECOND, []), (STANDBY_AHEAD, ["core"]), (SECOND, ["core"]), (timedelta(0), [])],
)
def test_a_slot_gets_a_standby_shortly_before_its_instant(ledger, before, expected):
    due_at_noon(ledger)

    assert wanted(ledger, NOON - before) == expected


def test_a_schedule_that_is_off_gets_none(ledger):
    due_at_noon(ledger, is_on=False)

    assert wanted(ledger) == []


@pytest.mark.parametrize(("overlap", "expected"), [(Overlap.SKIP, []), (Overlap.ALLOW, ["core"])])
def test_a_slot_behind_a_run_gets_one_only_if_they_may_overlap(ledger, overlap, expected):
    claimed_slot(ledger, due_at_noon(ledger, overlap=overlap), NOON - timedelta(minutes=1))

    assert wanted(ledger) == expected


def test_standbys_are_few_and_each_slot_has_one(ledger):
    keys = [due_at_noon(ledger, f"row_{number}").key for number in range(MOST_STANDBYS + 2)]

    others = wanted(ledger, standbys=[Standby("r", keys[0], NOON)])

    assert len(others) == MOST_STANDBYS - 1
    assert "row_0" not in others


def recorded_slot(ledger, due_at, state=State.QUEUED):
    schedule = add_native_row(ledger, "acme/shop", "run")
    with ledger.write() as db:
        slots.add(db, [replace(new_slot(schedule, schedule.triggers[0], due_at), state=State.WAITING)])
        [slot] = slots.at(db, schedule.key, due_at)
        if state is State.QUEUED:
            return transitions.claim(db, slot, utc_now())
        return transitions.close(db, slot, state, None, "", utc_now())


def standby_run(due_at, commands="run"):
    return {
        "run_config": {"ops": {"run_commands": {"config": {"repo": "acme/shop", "commands": commands}}}},
        "tags": {"fsc/slot": "standby", "fsc/workflow": "acme/shop/core", "fsc/due_at": due_at.isoformat()},
    }


def execute(instance, run):
    with suppress(dg.DagsterExecutionInterruptedError):
        dbt_command.execute_in_process(instance=instance, raise_on_error=False, **run)
    return instance.get_runs(limit=1)[0]


def tick(instance):
    requests = fsc_dbt_native_runs(dg.build_sensor_context(instance))
    return [{"run_config": r.run_config, "tags": {**r.tags, "dagster/run_key": r.run_key}} for r in requests]


def test_a_standby_builds_its_slot_from_the_instant_on(ledger, instance, tmp_path):
    slot = recorded_slot(ledger, utc_now() + SECOND)

    run = execute(instance, standby_run(slot.due_at))

    assert tick(instance) == []
    ended = reread(ledger, slot)
    assert (ended.state, ended.run_url) == (State.SUCCEEDED, f"/runs/{run.run_id}")
    assert ended.started_at >= slot.due_at
    assert instance.get_run_by_id(run.run_id).tags["fsc/slot"] == str(slot.id)
    assert (tmp_path / "started").read_text() == "run\n"


@pytest.mark.parametrize("state", [State.PAUSED, State.SUPERSEDED, State.OVERLAPPED, State.WAITING])
def test_a_standby_whose_slot_is_not_claimed_is_cancelled(ledger, instance, tmp_path, state):
    # One that is held is waited for, so it is made to be nearly past that.
    slot = recorded_slot(
        ledger, utc_now() - (STANDBY_PATIENCE - 2 * SECOND) * (state is State.WAITING), state
    )

    run = execute(instance, standby_run(slot.due_at))

    assert (run.status.value, reread(ledger, slot)) == ("CANCELED", slot)
    assert (tmp_path / "started").read_text() == ""


def test_a_slot_that_is_cancelled_at_once_is_not_built(ledger, instance, tmp_path):
    slot = recorded_slot(ledger, utc_now())
    ask_to_cancel(ledger, [slot.id], by="ops")

    assert execute(instance, standby_run(slot.due_at)).status.value == "CANCELED"
    assert tick(instance) == []
    assert reread(ledger, slot).state is State.CANCELLED
    assert (tmp_path / "started").read_text() == ""


def test_a_row_that_was_edited_meanwhile_is_launched_as_it_is_now(ledger, instance, tmp_path):
    slot = recorded_slot(ledger, utc_now() - STANDBY_PATIENCE + 2 * SECOND)

    execute(instance, standby_run(slot.due_at, "seed"))
    execute(instance, *tick(instance))

    assert (tmp_path / "started").read_text() == "run\n"


@pytest.mark.parametrize("order", ["standby standby", "standby usual", "usual standby", "usual usual"])
def test_of_two_workers_for_one_slot_only_the_first_builds(ledger, instance, tmp_path, order):
    slot = recorded_slot(ledger, utc_now())
    kinds = {"usual": tick(instance)[0], "standby": standby_run(slot.due_at)}

    first, second = (execute(instance, kinds[kind]) for kind in order.split())

    assert (first.status.value, second.status.value) == ("SUCCESS", "CANCELED")
    assert tick(instance) == []
    ended = reread(ledger, slot)
    assert (ended.state, ended.run_url) == (State.SUCCEEDED, f"/runs/{first.run_id}")
    assert (tmp_path / "started").read_text() == "run\n"


def test_a_retry_is_built_by_a_run_of_its_own(ledger, instance, tmp_path):
    write_files(tmp_path, {"dbt": "#!/bin/sh\ntest -e ../failed || { touch ../failed; exit 1; }\n"})
    slot = claimed_slot(ledger, add_native_row(ledger, "acme/shop", "run", retries=1))
    execute(instance, *tick(instance))
    tick(instance)
    with ledger.write() as db:
        transitions.plan_retry(db, *slots.by_ids(db, [slot.id]), utc_now())

    run = execute(instance, *tick(instance))

    assert tick(instance) == []
    ended = reread(ledger, slot)
    assert (ended.state, ended.attempt, ended.run_url) == (State.SUCCEEDED, 2, f"/runs/{run.run_id}")


@pytest.mark.parametrize(
    ("status", "late", "launches"),
    [
        pytest.param("STARTED", timedelta(0), 0, id="it may still take it"),
        pytest.param("STARTED", STANDBY_PATIENCE + SECOND, 1, id="it died unnoticed"),
        pytest.param("FAILURE", timedelta(0), 1, id="it crashed"),
    ],
)
def test_a_slot_is_launched_as_usual_once_its_standby_cannot_take_it(
    ledger, instance, status, late, launches
):
    slot = recorded_slot(ledger, utc_now() - late)
    instance.create_run_for_job(dbt_command, status=dg.DagsterRunStatus(status), **standby_run(slot.due_at))

    assert len(tick(instance)) == launches


@pytest.mark.parametrize("status", ["STARTED", "FAILURE", "CANCELED"])
def test_a_standby_that_took_no_slot_is_deleted(ledger, instance, status):
    run = standby_run(utc_now() - timedelta(minutes=1))
    instance.create_run_for_job(dbt_command, status=dg.DagsterRunStatus(status), **run)

    tick(instance)
    tick(instance)

    assert instance.get_runs() == []
