"""A workflow's rows are judged apart, so that a frequent one cannot hide a rare one."""

import math
from datetime import timedelta

import pytest
from msgspec.structs import replace
from sqlalchemy import event

from fsc_orchestration.health.model import Condition
from fsc_orchestration.ledger import incidents, slots
from fsc_orchestration.ledger.model import Cause, Request, Slot, State
from fsc_orchestration.testing.github import Outcome
from tests.simulation.rig import REPO

OFTEN, RARE = "build,* * * * *,mode=inc", "build,*/15 * * * *,mode=full"
BUILD = "acme/models/build"
FULL_FAILED, FULL_RECOVERED = f"{BUILD} (mode=full) failed", f"{BUILD} (mode=full) has recovered"


@pytest.fixture
def outcomes(rig):
    """How each mode's runs end. A test may change it as it goes."""
    by_mode = {"full": Outcome("failure")}
    rig.schedule(OFTEN, RARE, columns="inputs", inputs={"mode": {}})
    workflow = rig.workflow("build")
    begin_attempt = workflow.begin_attempt

    def begin_by_mode(run, *arguments):
        workflow.script = by_mode.get(run.inputs["mode"], Outcome())
        begin_attempt(run, *arguments)

    workflow.begin_attempt = begin_by_mode
    return by_mode


def record(rig, mode, state, *ago, cause=Cause.SCHEDULE):
    """Put slots in the ledger as if they had ended that long ago."""
    request = Request(inputs={"mode": mode})
    slot = Slot(repo=REPO, workflow="build", due_at=rig.clock(), request=request, state=state, cause=cause)
    times = (rig.clock() - each for each in ago)
    with rig.ledger.write() as db:
        slots.add(db, (replace(slot, due_at=at, sent_at=at, ended_at=at) for at in times))


def test_a_rare_row_stays_unhealthy_until_its_own_work_succeeds(rig, hook, outcomes):
    rig.run_until("10:14:45", every=15)
    assert (rig.condition("build"), hook.titles) == (Condition.FAILED, [FULL_FAILED])
    assert "Row: */15 * * * *, mode=full" in hook.bodies[0]
    assert "Last success: none on record" in hook.bodies[0]
    assert rig.report().schedules[0].detail.startswith("Row mode=full: ")

    del outcomes["full"]
    rig.run_until("10:16", every=15)
    assert (rig.condition("build"), hook.titles) == (Condition.OK, [FULL_FAILED, FULL_RECOVERED])


def test_alert_after_counts_one_rows_failures(rig, hook, outcomes):
    rig.schedule(f"{OFTEN},2", f"{RARE},2", columns="inputs,alert_after")
    rig.run_until("10:14:45", every=15)
    assert (rig.condition("build"), hook.titles) == (Condition.FAILED, [])

    rig.run_until("10:16", every=15)
    assert hook.titles == [FULL_FAILED]


def test_an_open_incident_of_one_row_does_not_hide_anothers_failure_or_share_its_end(rig, hook, outcomes):
    rig.run_until("10:01:45", every=15)
    outcomes["inc"] = Outcome("failure")
    rig.run_until("10:02:45", every=15)
    assert rig.report().schedules[0].detail.startswith("2 rows are unhealthy: mode=inc; mode=full. ")
    del outcomes["inc"]
    rig.run_until("10:04", every=15)

    assert hook.titles == [FULL_FAILED, f"{BUILD} (mode=inc) failed", f"{BUILD} (mode=inc) has recovered"]
    assert rig.condition("build") is Condition.FAILED


def test_a_failure_is_found_behind_thousands_of_other_slots_without_reading_them(rig, outcomes):
    record(rig, "full", State.FAILED, timedelta(days=6))
    record(rig, "inc", State.SUCCEEDED, *(timedelta(minutes=n) for n in range(1, 5000)))
    steps = []

    @event.listens_for(rig.ledger.engine, "checkout")
    def count_steps(connection, *_):
        connection.set_progress_handler(lambda: steps.append(1), 1)

    assert rig.report().schedules[0].condition is Condition.FAILED
    assert 0 < len(steps) < 5000


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param([OFTEN], id="removed"),
        pytest.param([OFTEN, RARE.replace("full", "all")], id="edited"),
    ],
)
def test_a_row_that_is_gone_is_closed_and_not_called_recovered(rig, hook, outcomes, rows):
    rig.run_until("10:02", every=15)
    rig.schedule(*rows, columns="inputs")
    rig.run_until("10:03", every=15)

    assert (rig.condition("build"), hook.titles) == (Condition.OK, [FULL_FAILED, f"Closed: {FULL_FAILED}"])
    assert "edited or removed" in hook.bodies[1]


def test_a_new_cron_does_not_clear_a_rows_failure(rig, hook, outcomes):
    rig.run_until("10:02", every=15)
    rig.schedule(OFTEN, "build,0 3 * * 0,mode=full", columns="inputs")
    rig.run_until("10:03", every=15)

    assert (rig.condition("build"), hook.titles) == (Condition.FAILED, [FULL_FAILED])


def test_a_workflows_only_row_stays_unhealthy_after_an_edit_until_it_succeeds(rig, hook, outcomes):
    rig.schedule(RARE, columns="inputs")
    rig.run_until("10:01", every=15)
    rig.schedule(RARE.replace("full", "all"), columns="inputs")
    rig.run_until("10:02", every=15)
    assert rig.condition("build") is Condition.FAILED

    rig.run_until("10:16", every=60)
    assert hook.titles == [f"{BUILD} failed", f"{BUILD} has recovered"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param([RARE], [OFTEN, RARE], id="a sibling is added"),
        pytest.param([OFTEN, RARE], [RARE], id="its sibling is removed"),
    ],
)
def test_a_failing_row_keeps_its_incident(rig, hook, outcomes, before, after):
    rig.schedule(*before, columns="inputs")
    rig.run_until("10:01", every=15)
    rig.schedule(*after, columns="inputs")
    rig.run_until("10:04", every=15)
    assert (len(hook.titles), len(rig.open_incidents())) == (1, 1)

    del outcomes["full"]
    rig.run_until("10:17", every=30)
    assert [title.endswith("has recovered") for title in hook.titles] == [False, True]


def test_an_incident_stored_for_the_whole_workflow_goes_on_as_its_rows(rig, hook, outcomes):
    rig.run_until("10:01", every=15)
    with rig.ledger.write() as db:
        incidents.save(db, replace(rig.open_incidents()[0], subject=f"schedule {BUILD}"))
    rig.run_until("10:04", every=15)

    assert (hook.titles, len(rig.open_incidents())) == ([FULL_FAILED], 1)


def test_a_row_that_keeps_being_skipped_is_unhealthy_although_its_sibling_runs(rig, hook, outcomes):
    outcomes["full"] = Outcome("skipped")
    rig.run_until("10:32", every=30)

    assert hook.titles == [f"{BUILD} (mode=full) keeps being skipped"]
    assert rig.condition("build") is Condition.SKIPPED


def test_a_run_that_hangs_names_its_row(rig, hook, outcomes):
    outcomes["full"] = Outcome(duration=math.inf)
    rig.schedule(f"{RARE},5m", "build,0 0 * * *,mode=inc,5m", columns="inputs,timeout")
    rig.run_until("10:08", every=30)

    assert hook.titles == [f"{BUILD} (mode=full) is past its timeout"]


def test_a_row_that_waits_its_turn_in_a_shared_minute_is_healthy(rig, hook, outcomes):
    outcomes["full"] = outcomes["inc"] = Outcome(duration=20 * 60)
    rig.schedule("build,0 * * * *,mode=full", "build,0 * * * *,mode=inc", columns="inputs")
    rig.run_until("10:42", every=60)

    assert (rig.states("build"), hook.titles) == ([State.SUCCEEDED] * 2, [])


def test_a_run_by_hand_with_other_inputs_mends_no_row(rig, outcomes):
    rig.schedule(RARE, columns="inputs")
    record(rig, "full", State.FAILED, timedelta(minutes=9))
    record(rig, "trial", State.SUCCEEDED, timedelta(minutes=5), cause=Cause.MANUAL)
    rig.run_for(seconds=5)

    assert rig.condition("build") is Condition.FAILED


def test_a_failed_run_by_hand_with_other_inputs_is_mended_by_any_success(rig, hook, outcomes):
    del outcomes["full"]
    record(rig, "trial", State.FAILED, timedelta(minutes=5), cause=Cause.MANUAL)
    rig.run_until("10:01")

    assert hook.titles == [f"{BUILD} failed", f"{BUILD} has recovered"]
