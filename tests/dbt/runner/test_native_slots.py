from contextlib import closing
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteRepositoryOrigin
from dagster._core.run_coordinator import SubmitRunContext
from dagster._core.test_utils import create_run_for_test
from sqlalchemy import update

from fsc_orchestration.dbt.runner.slots import (
    GRACE,
    SILENT_AFTER,
    START_WITHIN,
    NativeRun,
    Order,
    launch_key,
    update_slot,
)
from fsc_orchestration.defs.dbt.native_runs import dbt_command
from fsc_orchestration.defs.internals import runs
from fsc_orchestration.ledger import schema, slots, stored_schedules
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.model import Cause, Diagnosis, State
from fsc_orchestration.runs.manual import ask_to_cancel
from fsc_orchestration.schedules.model import Schedule, Trigger
from tests.dbt.rows import add_native_row, claimed_slot, reread

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
SECOND = timedelta(seconds=1)


@pytest.fixture
def ledger(tmp_path):
    with closing(Ledger(tmp_path / "ledger.db")) as opened:
        yield opened


def new_slot(ledger, **policy):
    return claimed_slot(ledger, add_native_row(ledger, "acme/shop", "build", **policy), NOON)


def look(ledger, slot, stage, after=timedelta(0), **details):
    started_at = None if stage in {"queued", "starting"} else NOON
    seen = stage and NativeRun(
        **{"run_id": "r", "created_at": NOON, "heard_at": NOON, "started_at": started_at} | details,
        stage=stage,
    )
    current = reread(ledger, slot)
    with ledger.write() as db:
        order = update_slot(db, current, seen, NOON + after)
    return order, reread(ledger, slot).state


def test_a_success_starts_the_workflows_that_follow(ledger):
    slot = new_slot(ledger)
    with ledger.write() as db:
        stored_schedules.add(
            db, [Schedule(repo=slot.repo, workflow="next", triggers=(Trigger(after=slot.key),))]
        )

    assert [look(ledger, slot, stage) for stage in (None, "queued", "running", "success")] == [
        (Order.LAUNCH, State.QUEUED),
        (None, State.QUEUED),
        (None, State.RUNNING),
        (None, State.SUCCEEDED),
    ]
    with ledger.read() as db:
        assert [waiting.workflow for waiting in slots.in_states(db)] == ["next"]


def test_a_retry_is_a_new_run_after_its_back_off(ledger):
    slot, minute, why = new_slot(ledger, retries=1), timedelta(minutes=1), Diagnosis(error="Again.")

    assert look(ledger, slot, "failure") == (None, State.RETRYING)
    assert launch_key(reread(ledger, slot)) != launch_key(slot)
    assert look(ledger, slot, None, SECOND) == (None, State.RETRYING)
    assert look(ledger, slot, None, minute) == (Order.LAUNCH, State.RETRYING)
    assert look(ledger, slot, "failure", minute, run_id="second", diagnosis=why) == (None, State.FAILED)
    ended = reread(ledger, slot)
    assert (ended.attempt, ended.run_url, ended.diagnosis) == (2, "/runs/second", why)


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        pytest.param(None, (None, State.CANCELLED), id="before its launch"),
        pytest.param("queued", (Order.STOP, State.QUEUED), id="in the queue"),
        pytest.param("running", (Order.STOP, State.RUNNING), id="under way"),
        pytest.param("stopping", (None, State.RUNNING), id="asked once"),
        pytest.param("cancelled", (None, State.CANCELLED), id="stopped"),
        pytest.param("success", (None, State.SUCCEEDED), id="too late"),
    ],
)
def test_a_cancel_reaches_the_run(ledger, stage, expected):
    slot = new_slot(ledger)
    ask_to_cancel(ledger, [slot.id], by="ops")

    assert look(ledger, slot, stage) == expected


@pytest.mark.parametrize(
    ("stage", "silence", "expected"),
    [
        pytest.param("running", SILENT_AFTER - GRACE, None, id="just heard"),
        pytest.param("running", SILENT_AFTER + SECOND, Order.GIVE_UP, id="killed"),
        pytest.param("starting", SILENT_AFTER + SECOND, None, id="slow to start"),
        pytest.param("starting", START_WITHIN + SECOND, Order.GIVE_UP, id="never started"),
        pytest.param("queued", timedelta(days=1), None, id="a queue has no worker to hear"),
    ],
)
def test_a_silent_worker_is_given_up_on_the_second_look(ledger, stage, silence, expected):
    slot = new_slot(ledger)

    assert look(ledger, slot, stage, silence)[0] is None
    assert look(ledger, slot, stage, silence + GRACE)[0] is expected


def test_whoever_terminates_the_run_in_dagster_is_named(ledger):
    slot = new_slot(ledger)

    assert look(ledger, slot, "cancelled", terminated_by="ops") == (None, State.CANCELLED)
    assert reread(ledger, slot).reason == "Cancelled by ops."


def test_a_worker_that_wakes_from_sleep_is_heard_again(ledger):
    slot, night = new_slot(ledger), timedelta(hours=8)
    look(ledger, slot, "running", night)

    assert look(ledger, slot, "running", night + GRACE, heard_at=NOON + night) == (None, State.RUNNING)
    assert reread(ledger, slot).unseen_since is None


def test_a_deleted_run_is_not_launched_again(ledger):
    slot = new_slot(ledger)
    look(ledger, slot, "running")

    assert look(ledger, slot, None) == (None, State.LOST)


def test_after_an_outage_only_the_newest_slot_is_launched(ledger):
    schedule, hour = (
        add_native_row(ledger, "acme/shop", "build", max_late=timedelta(hours=2)),
        timedelta(hours=1),
    )
    piled = [claimed_slot(ledger, schedule, NOON + n * hour) for n in range(3)]
    with ledger.write() as db:
        db.execute(update(schema.slots).values(cause=Cause.SCHEDULE))
    piled = [reread(ledger, slot) for slot in piled]

    assert [look(ledger, slot, None, 2.5 * hour) for slot in piled] == [
        (None, State.TOO_LATE),
        (None, State.SUPERSEDED),
        (Order.LAUNCH, State.QUEUED),
    ]


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        pytest.param(["STARTED"] * (runs.MOST_NATIVE_RUNS - 1) + ["SUCCESS"], "STARTING", id="there is room"),
        pytest.param(["STARTED"] * runs.MOST_NATIVE_RUNS, "QUEUED", id="there is none"),
        pytest.param(["QUEUED"], "QUEUED", id="another came first"),
    ],
)
def test_a_native_run_passes_the_queue_only_if_it_would_be_let_out_at_once(others, expected):
    parts = {
        "run_coordinator": {"module": runs.__name__, "class": "Coordinator"},
        "run_launcher": {"module": "dagster._core.test_utils", "class": "MockedRunLauncher"},
    }
    place = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("dbt"), "repository")
    with dg.instance_for_test(parts) as instance:
        for status in [*others, "NOT_STARTED"]:
            run = create_run_for_test(
                instance,
                dbt_command.name,
                status=dg.DagsterRunStatus(status),
                tags={runs.SLOT_TAG: "1"},
                remote_job_origin=place.get_job_origin(dbt_command.name),
            )

        assert instance.run_coordinator.submit_run(SubmitRunContext(run, None)).status.value == expected


def test_dagster_shows_a_workers_beat_and_ends_a_run_that_is_given_up(ledger):
    slot = new_slot(ledger)
    row = {"ops": {"run_commands": {"config": {"repo": "acme/shop", "commands": "run"}}}}
    with dg.instance_for_test() as instance:
        run = instance.create_run_for_job(
            dbt_command,
            run_config=row,
            status=dg.DagsterRunStatus.STARTED,
            tags={"dagster/run_key": launch_key(slot)},
        )
        before = runs.find_native_run(instance, slot)
        runs.mark_alive(instance, run.run_id)
        assert runs.find_native_run(instance, slot).heard_at > before.heard_at

        runs.end_lost_run(instance, run.run_id, was_cancelled=False)

        after = runs.find_native_run(instance, slot)
    assert (before.stage, after.stage) == ("running", "failure")
    assert "broke off" in after.diagnosis.error
