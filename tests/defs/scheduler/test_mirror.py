import math
import uuid

import pytest
from dagster import DagsterEventType, DagsterRun, validate_run_config
from dagster import DagsterRunStatus as Status
from dagster._core.code_pointer import ModuleCodePointer
from dagster._core.origin import JobPythonOrigin, RepositoryPythonOrigin

from fsc_orchestration.dbt.results.diagnosis import Diagnoser
from fsc_orchestration.defs.asset_keys import asset_key
from fsc_orchestration.defs.internals.runs import END_TAG, Ender
from fsc_orchestration.defs.scheduler.display import run_tags
from fsc_orchestration.defs.scheduler.mirror import CURSOR
from fsc_orchestration.dispatch.planner import record_manual
from fsc_orchestration.ledger import stored_schedules, system_state
from fsc_orchestration.schedules.model import Schedule, Trigger
from fsc_orchestration.testing.github import Outcome
from tests.simulation.rig import REPO


def statuses(instance):
    return [run.status for run in reversed(instance.get_runs())]


def errors(instance):
    runs = reversed(instance.get_runs())
    failures = (
        e for run in runs for e in instance.all_logs(run.run_id, of_type=DagsterEventType.STEP_FAILURE)
    )
    return [entry.dagster_event.step_failure_data.error.message for entry in failures]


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


@pytest.mark.parametrize("retries", [0, 1])
@pytest.mark.parametrize("is_diagnosed", [True, False])
def test_a_failure_waits_for_its_dbt_error_but_not_for_ever(rig, load, our_instance, retries, is_diagnosed):
    rig.schedule(f"ingest,0 * * * *,{retries}", columns="retries", script=Outcome("failure"))
    diagnoser = Diagnoser(rig.ledger, rig.config, rig.scheduler.github)
    rig.after_tick.append(load(our_instance).mirror.catch_up)

    rig.run_until("10:00:20")
    assert statuses(our_instance) == [Status.STARTED]

    if is_diagnosed:
        diagnoser.run()
    rig.run_until("10:00:25" if is_diagnosed else "10:00:55")
    assert statuses(our_instance)[0] is Status.FAILURE
    assert ("Step: Run dbt" in errors(our_instance)[0]) == is_diagnosed


def test_the_catalogs_latest_run_stays_the_failed_one_until_a_success(rig, load, our_instance):
    conclusions = ["success", "failure", "cancelled", "success"]
    rig.schedule("ingest,* * * * *")
    rig.after_tick.append(load(our_instance).mirror.catch_up)
    shown = []

    for minute, conclusion in enumerate(conclusions):
        rig.workflow("ingest").script = Outcome(conclusion)
        rig.run_until(f"10:0{minute}:55")
        [asset] = our_instance.get_asset_records([asset_key(rig.slots()[0].key)])
        shown.append(our_instance.get_run_by_id(asset.asset_entry.last_run_id).status)

    assert shown == [Status.SUCCESS, Status.FAILURE, Status.FAILURE, Status.SUCCESS]


@pytest.mark.parametrize("by_force", [False, True])
@pytest.mark.parametrize(
    ("refuses", "meanwhile", "end"),
    [(False, Status.CANCELED, Status.CANCELED), (True, Status.STARTED, Status.SUCCESS)],
)
def test_a_terminated_run_ends_as_githubs_does(rig, load, our_instance, by_force, refuses, meanwhile, end):
    rig.schedule("ingest,0 * * * *", script=Outcome(duration=240, not_queued=200 * refuses))
    rig.after_tick.append(load(our_instance).mirror.catch_up)
    rig.run_until("10:02")
    [run] = our_instance.get_runs()

    our_instance.report_run_canceled(run) if by_force else our_instance.run_launcher.terminate(run.run_id)
    rig.run_until("10:02:30")
    assert statuses(our_instance) == [meanwhile]

    rig.stand_in.finish(rig.runs()[0].id) if refuses else None
    rig.run_until("10:03")
    assert statuses(our_instance) == [end]


def launch_and_lose_the_worker(rig, instance, ender, status):
    origin = JobPythonOrigin(
        "models__ingest", RepositoryPythonOrigin("python", ModuleCodePointer("m", "f", None))
    )
    run_id = str(uuid.uuid4())
    with rig.ledger.write() as db:
        [entry] = stored_schedules.entries(db).values()
        slot = record_manual(db, entry.schedule, by="a test", now=rig.clock(), launched_by=run_id)
    tags = run_tags(slot) | {END_TAG: ender.value}
    instance.add_run(DagsterRun("models__ingest", run_id, status=status, tags=tags, job_code_origin=origin))


@pytest.mark.parametrize(("conclusion", "end"), [("success", Status.SUCCESS), ("failure", Status.FAILURE)])
@pytest.mark.parametrize(
    ("ender", "status"),
    [(Ender.WORKER, Status.STARTED), (Ender.MIRROR, Status.STARTED), (Ender.WORKER, Status.FAILURE)],
    ids=["killed", "shut down", "failed by Dagster"],
)
def test_a_launched_run_that_loses_its_worker_stays_one_run_and_ends_as_githubs_does(
    rig, load, our_instance, ender, status, conclusion, end
):
    rig.schedule("ingest,0 0 1 1 *", script=Outcome(conclusion, duration=30))
    rig.after_tick.append(load(our_instance).mirror.catch_up)
    launch_and_lose_the_worker(rig, our_instance, ender, status)

    rig.run_until("09:59:20")
    assert statuses(our_instance) == [Status.STARTED]

    rig.run_until("10:01:30")
    assert statuses(our_instance) == [end]
    assert our_instance.get_runs()[0].tags[END_TAG] == Ender.NOBODY


def test_every_slot_has_a_tick_with_its_run_or_its_final_reason(rig, load, our_instance):
    rig.schedule(
        "ingest,* * * * *,,skip", "report,,ingest,", columns="after,overlap", script=Outcome(duration=70)
    )
    loaded = load(our_instance)
    rig.after_tick.append(loaded.mirror.catch_up)
    rig.run_until("10:01:30")
    rig.flip("*/ingest", on=False, note="merging")
    rig.run_until("10:02:30")

    ran, overlapped, paused = loaded.ui.ticks("models__ingest")
    [after] = loaded.ui.ticks("models__report")
    assert [tick.timestamp for tick in (ran, overlapped, paused)] == [
        s.due_at.timestamp() for s in rig.slots("ingest")
    ]
    assert [*ran.run_ids, *after.run_ids] == [run.run_id for run in reversed(our_instance.get_runs())]
    assert overlapped.skip_reason.startswith("Overlapped.")
    assert paused.skip_reason.endswith("merging")


@pytest.mark.parametrize(("missed", "ticks"), [(10, 10), (11, 1)])
def test_a_long_outage_is_one_tick(rig, load, our_instance, missed, ticks):
    rig.schedule("ingest,* * * * *")
    loaded = load(our_instance)
    rig.down_until(f"10:{missed}:10")
    rig.run_for(seconds=20)
    catch_up(loaded.mirror)

    *passed_over, newest = loaded.ui.ticks("models__ingest")
    assert ["The scheduler was down" in tick.skip_reason for tick in passed_over] == [True] * ticks
    assert passed_over[-1].skip_reason.startswith("11 slots") == (missed == 11)
    assert len(newest.run_ids) == 1


@pytest.mark.parametrize(("workflow", "job"), [("ingest", "models__ingest"), ("adhoc", "run_any_workflow")])
def test_a_run_from_the_shell_is_shown_with_what_a_re_execution_must_send(
    rig, load, our_instance, workflow, job
):
    rig.schedule("ingest,0 0 1 1 *", "adhoc,0 0 1 1 *", inputs={"dry_run": {}})
    rig.schedule("ingest,0 0 1 1 *")
    loaded, row = load(our_instance), Trigger(inputs={"dry_run": "true"})
    with rig.ledger.write() as db:
        record_manual(
            db, Schedule(repo=REPO, workflow=workflow, triggers=(row,)), by="a test", now=rig.clock()
        )
    rig.run_until("10:00")
    catch_up(loaded.mirror)

    [run] = our_instance.get_runs()
    [step] = validate_run_config(loaded.location.job(job), run.run_config)["ops"].values()
    assert (run.job_name, run.status, step["config"]["inputs"]) == (job, Status.SUCCESS, row.inputs)


@pytest.mark.parametrize("lost_at", ["10:01:15", "10:03"])
def test_an_after_run_is_shown_once_when_only_the_ledger_is_restored(rig, load, our_instance, lost_at):
    rig.schedule("daily,0 10 * * *,", "next,,daily", columns="after", script=Outcome(duration=45))
    mirror, restore = load(our_instance).mirror, rig.back_up()
    rig.run_until(lost_at, every=15)
    catch_up(mirror)
    assert len(statuses(our_instance)) == 2
    restore()
    rig.down_until("10:05")
    rig.run_until("10:07", every=15)
    catch_up(mirror)

    assert statuses(our_instance) == [Status.SUCCESS] * 2
