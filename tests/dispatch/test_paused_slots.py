from fsc_orchestration.ledger.model import State
from tests.simulation.rig import REPO, Rig

OK, PAUSED = State.SUCCEEDED, State.PAUSED
ONE = f"{REPO}/ingest"


def test_a_pause_outlasts_a_restart_and_an_edit_and_is_never_replayed(rig):
    rig.schedule("ingest,* * * * *")
    rig.flip(ONE, on=False, note="big merge")
    rig.run_until("10:00:30")
    rig.restart()
    rig.schedule("ingest,*/2 * * * *")
    rig.down_until("10:04:30")
    rig.flip(ONE, on=True)
    rig.run_until("10:06:30")

    assert rig.states() == [PAUSED, PAUSED, PAUSED, OK]
    assert rig.slots()[0].reason == "Paused by tester at 2027-01-04 09:59:00 UTC: big merge"
    assert len(rig.runs()) == 1


def test_a_pause_stops_slots_that_are_waiting_their_turn(tmp_path):
    with Rig(tmp_path, dispatches_per_minute=2) as rig:
        rig.schedule(*(f"job{n},0 * * * *" for n in range(5)))
        rig.run_until("10:00:59")
        rig.flip(on=False)
        rig.run_until("10:03")

        assert sorted(rig.states()) == [PAUSED] * 3 + [OK] * 2


def test_without_the_start_variable_github_hears_nothing(tmp_path):
    with Rig(tmp_path, env={"START_GHA_TASKS": ""}) as rig:
        rig.schedule("ingest,* * * * *")
        rig.run_until("10:01")

        assert rig.stand_in.requests == []
        assert [slot.reason for slot in rig.slots()] == ["Off, because START_GHA_TASKS is not true."] * 2
