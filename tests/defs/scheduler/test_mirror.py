import math
import uuid

import pytest
from dagster import DagsterRun
from dagster import DagsterRunStatus as Status
from dagster._core.code_pointer import ModuleCodePointer
from dagster._core.origin import JobPythonOrigin, RepositoryPythonOrigin

from fsc_orchestration.defs.scheduler.display import run_tags
from fsc_orchestration.defs.scheduler.mirror import CURSOR
from fsc_orchestration.dispatch.planner import record_manual
from fsc_orchestration.ledger import stored_schedules, system_state
from fsc_orchestration.testing.github import Outcome


def statuses(instance):
    return [run.status for run in reversed(instance.get_runs())]


def catch_up(mirror):
    while mirror.catch_up():
        pass


@pytest.mark.parametrize(
    ("conclusion", "status"),
    [("success", Status.SUCCESS), ("timed_out", Status.FAILURE), ("cancelled", Status.CANCELED)],
)
def test_a_run_is_shown_started_and_then_ended_at_githubs_times(
    rig, load, stock_instance, conclusion, status
):
    rig.schedule("ingest,0 * * * *", script=Outcome(conclusion, duration=90))
    mirror = load(stock_instance).mirror

    rig.run_until("10:01")
    catch_up(mirror)
    assert statuses(stock_instance) == [Status.STARTED]

    rig.run_until("10:05")
    catch_up(mirror)
    [record] = stock_instance.get_run_records()
    assert record.dagster_run.status is status
    assert (record.start_time, record.end_time) == (
        rig.at("10:00").timestamp(),
        rig.at("10:01:30").timestamp(),
    )


def test_each_attempt_is_a_run_and_a_replay_adds_none(rig, load, stock_instance):
    fails_once = lambda run, attempt: Outcome("failure" if attempt == 1 else "success")  # noqa: E731
    rig.schedule("ingest,0 * * * *,1", columns="retries", script=fails_once)
    mirror = load(stock_instance).mirror
    rig.after_tick.append(mirror.catch_up)

    rig.run_until("10:03")
    with rig.ledger.write() as db:
        system_state.save_cursor(db, CURSOR, 0)
    catch_up(mirror)

    assert statuses(stock_instance) == [Status.FAILURE, Status.SUCCESS]


def test_a_refusal_is_red_and_a_pause_is_no_run(rig, load, stock_instance):
    rig.schedule("refused,0 * * * *", "paused,0 * * * *", state="disabled_manually")
    rig.flip("*/paused", on=False)

    rig.run_until("10:01")
    catch_up(load(stock_instance).mirror)

    assert [(run.job_name, run.status) for run in stock_instance.get_runs()] == [
        ("models__refused", Status.FAILURE)
    ]


def test_live_runs_leave_half_of_a_stock_queue_free(rig, load, stock_instance):
    rig.schedule(*(f"job{number},0 * * * *" for number in range(7)), script=Outcome(duration=math.inf))
    mirror = load(stock_instance).mirror

    rig.run_until("10:01")
    catch_up(mirror)
    assert statuses(stock_instance) == [Status.STARTED] * 5

    for run in rig.runs():
        rig.stand_in.finish(run.id)
    rig.run_until("10:02")
    catch_up(mirror)
    assert statuses(stock_instance) == [Status.SUCCESS] * 7


def test_names_that_dagster_would_refuse_or_confuse_all_run(rig, load, stock_instance):
    names = ["a-b", "a_b", "a.b", "config", "1st", "über lauf", "class"]
    rig.schedule(*(f"{name},0 * * * *" for name in names))
    loaded = load(stock_instance)
    loaded.location.repository.load_all_definitions()

    rig.run_until("10:01")
    catch_up(loaded.mirror)

    assert len({run.job_name for run in stock_instance.get_runs() if run.is_success}) == len(names)
    assert sorted(key.path[-1] for key in stock_instance.get_asset_keys()) == sorted(names)


def test_a_launched_run_whose_worker_was_killed_ends_as_its_github_run_did(rig, load, stock_instance):
    rig.schedule("ingest,0 0 1 1 *", script=Outcome("failure"))
    loaded = load(stock_instance)
    origin = JobPythonOrigin(
        "models__ingest", RepositoryPythonOrigin("python", ModuleCodePointer("m", "f", None))
    )
    run_id = str(uuid.uuid4())
    with rig.ledger.write() as db:
        [entry] = stored_schedules.entries(db).values()
        slot = record_manual(db, entry.schedule, by="a test", now=rig.clock(), launched_by=run_id)
    stock_instance.add_run(
        DagsterRun(
            "models__ingest", run_id, status=Status.STARTED, tags=run_tags(slot), job_code_origin=origin
        )
    )

    loaded.mirror.end_orphaned_runs()
    assert statuses(stock_instance) == [Status.STARTED]

    rig.run_until("10:02")
    catch_up(loaded.mirror)
    loaded.mirror.end_orphaned_runs()
    assert statuses(stock_instance) == [Status.FAILURE]
