import math
from datetime import timedelta

import pytest

from fsc_orchestration.ledger import stored_schedules, system_state
from fsc_orchestration.ledger.model import State
from fsc_orchestration.testing.github import Fault, Outcome
from tests.simulation.rig import REPO

DAILY = "ingest,0 10 * * *"


@pytest.mark.parametrize(
    ("conclusion", "state", "words"),
    [
        ("success", State.SUCCEEDED, ""),
        ("neutral", State.SUCCEEDED, "ended as neutral"),
        ("failure", State.FAILED, "failed"),
        ("timed_out", State.FAILED, "timed out"),
        ("startup_failure", State.FAILED, "Check the workflow file"),
        ("cancelled", State.CANCELLED, "timeout-minutes"),
        ("skipped", State.SKIPPED, "`if:`"),
        ("something_new", State.FAILED, "ended as something_new"),
    ],
)
def test_a_slot_ends_as_its_run_does(rig, conclusion, state, words):
    rig.schedule(DAILY, script=Outcome(conclusion, duration=42))
    rig.run_until("10:00:55")

    [slot] = rig.slots()
    duration = None if conclusion == "startup_failure" else timedelta(seconds=42)
    assert (slot.state, slot.lag, slot.duration) == (state, timedelta(0), duration)
    assert words in slot.reason
    assert slot.run_url.endswith(f"/actions/runs/{rig.runs()[0].id}")


def test_a_run_that_cannot_be_seen_has_not_failed(rig):
    rig.schedule(DAILY, script=Outcome(duration=60))
    rig.run_until("10:00:20")
    rig.stand_in.inject(Fault.ERROR_BEFORE, times=None, on="read")
    rig.run_for(hours=7, every=600)
    assert rig.states() == [State.RUNNING]

    rig.stand_in.clear_faults()
    rig.run_for(seconds=15)
    assert rig.states() == [State.SUCCEEDED]


def test_a_deleted_run_is_lost_not_failed(rig):
    rig.schedule(DAILY, script=Outcome(duration=math.inf))
    rig.run_until("10:00:20")
    rig.stand_in.delete_run(rig.runs()[0].id)
    rig.run_for(hours=7, every=600)

    assert rig.states() == [State.LOST]


def test_a_rate_limit_is_not_taken_for_a_hidden_run(rig):
    rig.schedule(DAILY, script=Outcome(duration=600))
    rig.run_until("10:00:20")
    rig.stand_in.inject(Fault.LIMIT_403, on="read", times=2)
    rig.run_until("10:01")

    assert rig.slots()[0].unseen_since is None


@pytest.mark.parametrize("later_slots", [0, 2], ids=["the latest", "one that later runs have passed"])
def test_a_rerun_on_github_is_followed_however_far_down_the_list(rig, later_slots):
    rig.schedule(
        f"ingest,0-{later_slots} 10 * * *",
        script=lambda *try_: Outcome("failure" if try_ == (1, 1) else "success"),
    )
    rig.stand_in.add_workflow(REPO, "ci.yml")
    rig.run_until("10:03")
    for _ in range(60):
        rig.stand_in.start_run(REPO, "ci.yml", event="push")
    assert rig.states()[0] is State.FAILED

    rig.stand_in.rerun(rig.slots()[0].run_id)
    rig.run_until("10:09", every=15)

    assert (rig.slots()[0].state, rig.slots()[0].attempt) == (State.SUCCEEDED, 2)


def test_the_timeout_is_learnt_from_past_runs(rig):
    rig.schedule("ingest,0 * * * *", script=Outcome(duration=1200))
    rig.run_until("12:30", every=300)

    with rig.ledger.read() as db:
        assert [entry.timeout_of(rig.slots()[0]) for entry in stored_schedules.entries(db).values()] == [
            timedelta(hours=1)
        ]


def test_a_workflow_that_github_disables_is_noticed_before_its_slot(rig):
    rig.schedule("ingest,0 12 * * *", state="disabled_inactivity")
    rig.run_until("10:00")

    with rig.ledger.read() as db:
        assert system_state.disabled_workflows(db) == {REPO: ("ingest",)}


@pytest.mark.parametrize(
    ("event", "seconds_after", "is_rival"),
    [
        pytest.param("workflow_dispatch", 45, True, id="a task at our slot"),
        pytest.param("workflow_dispatch", 50, False, id="a person, later"),
        pytest.param("schedule", 1800, True, id="GitHub's cron, late as ever"),
        pytest.param("push", 5, False, id="a push"),
    ],
)
def test_another_scheduler_firing_our_workflow_is_noted(rig, event, seconds_after, is_rival):
    rig.schedule(DAILY)
    rig.run_until(rig.at("10:00") + timedelta(seconds=seconds_after), every=60)
    other = rig.stand_in.start_run(REPO, "ingest.yml", event=event)
    rig.run_for(minutes=2)

    [slot] = rig.slots()
    assert slot.run_id != other
    assert (slot.duplicate_run_url or "").endswith(str(other)) is is_rival


def test_our_own_unclear_run_is_no_rival(rig):
    rig.schedule("ingest,* * * * *")
    rig.stand_in.inject(Fault.DROP_AFTER, times=2)
    rig.run_until("10:03:30")

    assert [slot.duplicate_run_url for slot in rig.slots()] == [None] * 4
