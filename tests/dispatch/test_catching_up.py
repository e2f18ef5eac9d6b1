from datetime import UTC, datetime, timedelta

import pytest

from fsc_orchestration.dispatch.planner import MOST_ROWS_AT_ONCE
from fsc_orchestration.ledger.model import State
from fsc_orchestration.testing.github import Outcome
from tests.simulation.rig import Rig

OK = State.SUCCEEDED


def test_after_an_outage_only_the_newest_missed_slot_runs(rig):
    rig.schedule("ingest,0 * * * *,150m", columns="max_late")
    rig.down_until("13:20")
    rig.run_until("13:21")

    assert rig.states() == [State.TOO_LATE, State.SUPERSEDED, State.SUPERSEDED, OK]
    assert "scheduler was down" in rig.slots()[0].reason
    assert len(rig.runs()) == 1


@pytest.mark.parametrize(("back_at", "expected"), [("21:59:50", OK), ("22:00:00", State.TOO_LATE)])
def test_a_missed_daily_slot_runs_up_to_twelve_hours_late(rig, back_at, expected):
    rig.schedule("daily,0 10 * * *")
    rig.down_until(back_at)
    rig.run_for(seconds=30)

    assert rig.states() == [expected]


def test_an_hourly_row_does_not_stand_in_for_a_row_with_other_inputs(rig):
    rig.schedule("ingest,30 * * * *,", "ingest,0 10 * * *,full=true", columns="inputs", inputs={"full": {}})
    rig.down_until("12:40")
    rig.run_until("12:42")

    assert [run.inputs for run in rig.runs()] == [{"full": "true"}, {}]
    assert rig.states() == [OK, State.SUPERSEDED, State.SUPERSEDED, OK]


def test_days_of_downtime_are_recorded_whole_and_run_once(rig):
    rig.schedule("ingest,* * * * *")
    rig.down_until(rig.clock() + timedelta(minutes=MOST_ROWS_AT_ONCE + 100, seconds=10))
    rig.run_for(seconds=30)

    assert len(rig.slots()) == MOST_ROWS_AT_ONCE + 100
    assert [slot.due_at for slot in rig.slots() if slot.run_id] == [rig.slots()[-1].due_at]
    assert len(rig.runs()) == 1


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        pytest.param("30 2 * * *", datetime(2027, 3, 14, 4, tzinfo=UTC), "07:00", id="the skipped hour"),
        pytest.param("30 1 * * *", datetime(2027, 11, 7, 4, tzinfo=UTC), "06:30", id="the repeated hour"),
    ],
)
@pytest.mark.parametrize("edited", [False, True], ids=["restarts", "restarts and edits"])
def test_a_daily_time_fires_once_over_a_clock_change(tmp_path, cron, start, expected, edited):
    with Rig(tmp_path, start=start) as rig:
        for number in range(20):
            rig.restart()
            rig.schedule(f"daily,{cron},America/New_York,{number * edited}", columns="timezone,retries")
            rig.run_for(minutes=15, every=300)

        assert [run.created_at for run in rig.runs()] == [rig.at(expected)]
        assert rig.states() == [OK]


@pytest.mark.parametrize("overlap", ["skip", "replace", "wait"])
@pytest.mark.parametrize("minutes", [(0, 30), (30, 0)], ids=["hourly first", "weekly first"])
def test_one_catch_up_never_costs_another_its_run(rig, overlap, minutes):
    rig.schedule(
        f"ingest,{minutes[0]} * * * *,,{overlap}",
        f"ingest,{minutes[1]} 10 * * 1,full=true,{overlap}",
        columns="inputs,overlap",
        inputs={"full": {}},
        script=Outcome(duration=120),
    )
    rig.down_until("10:40")
    rig.run_until("10:46")

    first, second = rig.runs()
    assert rig.states() == [State.SUCCEEDED] * 2
    assert first.ended_at <= second.created_at
