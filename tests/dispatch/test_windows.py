import pytest

from fsc_orchestration.ledger import pauses
from fsc_orchestration.ledger.model import State
from fsc_orchestration.testing.github import Outcome
from tests.health.watched import WatchedRig


def plan_window(rig, start, end, **details):
    rig.flip(on=False, starts_at=rig.at(start), until=rig.at(end), **details)


def planned(rig):
    with rig.ledger.read() as db:
        return [pause.made.begins_at for pause in pauses.read(db).planned(rig.clock())]


def test_a_window_holds_the_slots_from_its_start_to_just_before_its_end(rig):
    rig.schedule("load,* * * * *")
    plan_window(rig, "10:01", "10:03")
    rig.run_until("10:03:40", every=20)

    assert rig.states() == [State.SUCCEEDED, State.PAUSED, State.PAUSED, State.SUCCEEDED]


def test_catch_up_runs_each_rows_newest_unless_a_newer_slot_is_due(rig):
    rig.schedule('rare,"0,1 10 * * *",30s', "often,* * * * *,30s", columns="max_late")
    plan_window(rig, "10:00", "10:03", catches_up=True)
    rig.run_until("10:02:40", every=20)
    assert (rig.runs(), rig.states("rare")) == ([], [State.PAUSED, State.PLANNED])

    rig.run_until("10:03:50", every=10)
    assert rig.states("rare") == [State.PAUSED, State.SUCCEEDED]
    assert rig.states("often") == [*[State.PAUSED] * 3, State.SUCCEEDED]


def test_somebody_elses_plain_pause_is_not_caught_up(rig):
    rig.schedule("load,0 10 * * *")
    plan_window(rig, "10:00", "10:01", catches_up=True)
    plan_window(rig, "10:00:20", "10:00:40", by="its owner")
    rig.run_until("10:02", every=10)

    assert rig.states() == [State.PAUSED]


def test_a_catch_up_is_not_repeated_after_a_restored_backup(rig):
    rig.schedule("load,0 10 * * *")
    plan_window(rig, "10:00", "10:01", catches_up=True)
    rig.run_until("10:00:20", every=10)
    restore = rig.back_up()
    rig.run_until("10:01:30", every=10)
    restore()
    rig.down_until("10:02")
    rig.run_for(seconds=30)

    assert (len(rig.runs()), rig.states()) == (1, [State.SUCCEEDED])


def test_a_resume_ends_the_pause_in_force_before_it_calls_off_a_window(rig):
    rig.schedule("load,0 * * * *")
    plan_window(rig, "11:00", "12:00")
    plan_window(rig, "13:00", "14:00")
    rig.flip(on=False)
    rig.flip(on=True)
    assert planned(rig) == [rig.at("11:00"), rig.at("13:00")]

    rig.flip(on=True)
    assert planned(rig) == []


def test_health_shows_a_window_as_soon_as_it_begins(tmp_path):
    with WatchedRig(tmp_path) as rig:
        rig.schedule("load,0 12 * * *")
        plan_window(rig, "09:59:20", "11:00")
        rig.run_until("09:59:15")
        assert (rig.condition("load"), len(rig.report().planned_pauses)) == ("new", 1)

        rig.run_until("09:59:20")
        assert (rig.condition("load"), rig.report().planned_pauses) == ("paused", [])


@pytest.mark.parametrize("conclusion", ["success", "failure"])
def test_a_kept_follower_runs_once_and_after_its_upstreams_catch_up(rig, conclusion):
    rig.schedule('up,"0,2 10 * * *",', "down,,up", columns="after", script=Outcome(duration=70))
    rig.run_until("10:00:10")
    plan_window(rig, "10:01", "10:03", catches_up=True)
    rig.workflow("up").script = Outcome(conclusion, duration=70)
    rig.run_until("10:08")

    [down] = rig.runs("down")
    assert down.created_at >= rig.runs("up")[1].ended_at
