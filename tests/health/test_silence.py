"""Ways in which schedules stop without any run failing."""

from datetime import timedelta

import pytest

from fsc_orchestration.dispatch.planner import record_manual
from fsc_orchestration.ledger import stored_schedules
from fsc_orchestration.ledger.model import State
from fsc_orchestration.ledger.pauses import UI
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.testing.github import Outcome
from tests.simulation.rig import REPO

DAY = timedelta(days=1)


@pytest.mark.parametrize("restarts", [False, True], ids=["goes on", "restarts"])
@pytest.mark.parametrize(
    ("error", "github_is_up"),
    [(DAY, True), (DAY, False), (-DAY, True)],
    ids=["ahead", "ahead, offline", "behind"],
)
def test_a_clock_that_is_wrong_for_a_moment_costs_no_slot(rig, error, github_is_up, restarts):
    rig.schedule("often,*/5 * * * *", "daily,7 10 * * *", "weekly,1 10 * * 1")
    rig.run_until("10:00:50")
    rig.wall_clock.error, rig.transport.connected = error, github_is_up
    rig.run_for(seconds=25)
    rig.wall_clock.error, rig.transport.connected = timedelta(0), True
    if restarts:
        rig.restart()
    rig.run_until("10:11")

    assert [run.created_at.minute for run in rig.runs()] == [0, 1, 5, 7, 10]
    assert rig.states() == [State.SUCCEEDED] * 5
    assert rig.report().healthy


def test_a_clock_that_stays_ahead_sends_nothing_early_and_says_so(rig, hook):
    rig.schedule("ingest,0 * * * *")
    rig.run_until("10:01")
    rig.wall_clock.error = DAY
    rig.run_until("10:05")

    assert len(rig.runs()) == 1
    assert any("clock is 1d ahead of GitHub's" in body for body in hook.bodies)
    assert not rig.report().healthy


def test_a_clock_that_is_behind_closes_no_incident_and_says_so(rig, hook):
    rig.schedule("daily,0 10 * * *", script=Outcome("failure"))
    rig.run_until("10:02")
    rig.wall_clock.error = -DAY
    rig.run_for(minutes=3)
    rig.wall_clock.error = timedelta(0)
    rig.run_for(minutes=1)

    failing = "The dispatch sensor is failing"
    assert hook.titles == [f"{REPO}/daily failed", failing, f"Resolved: {failing}"]
    assert "clock is 1d behind GitHub's" in hook.bodies[1]


def test_a_run_that_ends_while_the_clock_is_behind_still_starts_its_after_row(rig):
    rig.schedule("up,0 10 * * *,", "down,,up", columns="after", script=Outcome(duration=20))
    rig.run_until("10:00:10")
    rig.wall_clock.error = -DAY
    rig.run_for(seconds=25)
    rig.wall_clock.error = timedelta(0)
    rig.run_until("10:02")

    assert rig.states("down") == [State.SUCCEEDED]


def test_a_pause_made_while_the_clock_was_ahead_holds(rig):
    rig.schedule("ingest,1 * * * *")
    rig.wall_clock.error = DAY
    rig.flip(on=False)
    rig.wall_clock.error = timedelta(0)
    rig.run_until("10:02")

    assert rig.states() == [State.PAUSED]


def test_a_timed_pause_made_while_the_clock_was_ahead_keeps_its_length(rig):
    rig.schedule("ingest,1-3 * * * *")
    rig.wall_clock.error = DAY
    rig.flip(on=False, until=rig.wall_clock() + timedelta(minutes=2))
    rig.wall_clock.error = timedelta(0)
    rig.run_until("10:04")

    assert rig.states() == [State.PAUSED, State.SUCCEEDED, State.SUCCEEDED]


def test_a_clock_that_is_ahead_calls_off_no_retry(rig):
    rig.schedule("ingest,0 * * * *,1", columns="retries", script=Outcome(conclusion="failure", duration=5))
    rig.run_until("10:00:25")
    assert rig.states() == [State.RETRYING]
    rig.wall_clock.error = DAY
    rig.run_for(seconds=25)
    rig.wall_clock.error = timedelta(0)
    rig.run_until("10:10")

    assert [slot.attempt for slot in rig.slots()] == [2]


def test_runs_that_a_restored_ledger_has_forgotten_are_not_another_schedulers(rig):
    rig.schedule("ingest,0 * * * *", "other,0 * * * *")
    rig.run_until("10:00:05")
    restore = rig.back_up()
    for name in ("ingest", "other"):
        with rig.ledger.write() as db:
            record_manual(db, stored_schedules.entry(db, Key(REPO, name)).schedule, by="me", now=rig.clock())
    rig.run_until("10:01")
    restore()
    rig.restart()
    rig.run_until("10:03")

    assert (len(rig.runs()), rig.report().healthy) == (4, True)


def test_a_backfill_whose_slots_fail_sends_one_notice(rig, hook):
    rig.schedule("ingest,30 * * * *", script=Outcome("failure"))
    rig.tick()
    rig.backfill("06:00", "09:00")
    rig.run_for(minutes=3)

    assert rig.states() == [State.FAILED] * 3
    assert hook.titles == [f"A backfill of {REPO}/ingest has a slot that did not succeed"]


def test_a_heartbeat_from_the_future_is_no_sign_of_life(rig):
    rig.schedule("ingest,0 0 1 1 *")
    rig.wall_clock.error = DAY
    rig.tick()
    rig.wall_clock.error = timedelta(0)

    assert not rig.report().healthy


def test_a_csv_cut_to_its_header_is_an_incident_until_the_rows_are_back(rig, hook):
    rows = "a,* * * * *", "b,* * * * *", "c,* * * * *"
    rig.schedule(*rows)
    rig.schedule()
    rig.run_until("10:03")
    assert hook.titles == [f"3 rows vanished from the schedules of {REPO}"]
    assert not rig.report().healthy

    rig.schedule(*rows)
    rig.run_until("10:03:50")
    assert [title.partition(":")[0] for title in hook.titles[1:]] == ["Resolved"]
    assert (len(rig.slots()), len(rig.runs())) == (12, 3)


@pytest.mark.parametrize(
    ("left", "is_paused"),
    [(["a,0 * * * *"], False), (["x,0 * * * *", "y,0 * * * *"], False), ([], True)],
    ids=["half", "renamed", "paused first"],
)
def test_rows_that_are_plainly_meant_to_go_are_no_incident(rig, hook, left, is_paused):
    rig.schedule("a,0 * * * *", "b,0 * * * *")
    if is_paused:
        rig.flip(on=False)
    rig.schedule(*left)
    rig.run_until("10:01")

    assert hook.titles == []


def test_switching_everything_off_with_the_variable_is_told(rig, hook):
    rig.schedule("a,0 * * * *", "b,0 * * * *")
    rig.configure(env={"START_GHA_TASKS": "false"})
    rig.reload()
    rig.run_until("10:01")

    assert hook.titles == ["START_GHA_TASKS=false has switched off 2 schedules"]


def test_a_variable_that_starts_the_rest_of_a_fleet_is_told(rig, hook):
    rig.configure(env={"START_GHA_TASKS": "false"})
    rig.schedule("a,0 * * * *", "b,0 * * * *")
    rig.flip(f"{REPO}/a", on=True)
    rig.run_until("10:01")
    rig.configure(env={"START_GHA_TASKS": "true"})
    rig.reload()
    rig.run_until("10:02")

    assert hook.titles[-1] == "START_GHA_TASKS=true has started 1 schedule"


@pytest.mark.parametrize(
    ("note", "by", "is_told"), [("keep", UI, True), ("", UI, False), ("keep", "shell", False)]
)
def test_a_noted_pause_that_is_ended_in_the_ui_is_told(rig, hook, note, by, is_told):
    rig.schedule("a,0 * * * *", "b,0 * * * *")
    rig.flip(f"{REPO}/*", on=False, note=note)
    rig.flip(f"{REPO}/a", on=True, by=by)
    rig.flip(f"{REPO}/b", on=True, by=by)
    rig.run_until("10:01")

    assert hook.titles == ["A pause by tester was ended in the Dagster UI"] * is_told
