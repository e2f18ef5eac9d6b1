import math

import pytest

from fsc_orchestration.ledger.model import State
from fsc_orchestration.testing.github import Fault, Outcome

OK, RUNNING, SUPERSEDED, OVERLAPPED = State.SUCCEEDED, State.RUNNING, State.SUPERSEDED, State.OVERLAPPED


@pytest.mark.parametrize(
    ("overlap", "expected", "runs"),
    [
        pytest.param("", [OK, RUNNING, RUNNING, RUNNING], 4, id="allow is the default"),
        pytest.param("skip", [OK, OVERLAPPED, OVERLAPPED, RUNNING], 2, id="skip"),
        pytest.param("wait", [OK, SUPERSEDED, RUNNING, State.WAITING], 2, id="wait keeps the newest"),
        pytest.param("replace", [SUPERSEDED, SUPERSEDED, SUPERSEDED, RUNNING], 4, id="replace"),
    ],
)
def test_a_run_of_150_seconds_every_minute(rig, overlap, expected, runs):
    rig.schedule(f"ingest,* * * * *,{overlap}", columns="overlap", script=Outcome(duration=150))
    rig.run_until("10:03:25")

    assert rig.states() == expected
    assert len(rig.runs()) == runs


def test_replace_starts_only_once_the_old_run_is_cancelled(rig):
    rig.schedule("ingest,* * * * *,replace", columns="overlap", script=Outcome(duration=150))
    rig.run_until("10:01:30")

    old, new = rig.runs()
    assert old.conclusion == "cancelled"
    assert old.ended_at <= new.created_at


@pytest.mark.parametrize(("duration", "expected"), [(59, RUNNING), (61, OVERLAPPED)])
def test_skip_goes_by_when_the_run_ended_not_by_when_that_was_seen(rig, duration, expected):
    rig.schedule("ingest,* * * * *,skip", columns="overlap", script=Outcome(duration=duration))
    rig.run_until("10:01:30")

    assert rig.states() == [OK, expected]


def test_a_run_that_ended_during_an_outage_does_not_cost_the_missed_slot(rig):
    rig.schedule("ingest,0 * * * *,skip", columns="overlap", script=Outcome(duration=600))
    rig.run_until("10:01")
    rig.down_until("11:20")
    rig.run_until("11:21")

    assert rig.states() == [OK, RUNNING]


def test_a_slot_is_not_skipped_while_github_cannot_be_read(rig):
    rig.schedule("ingest,*/5 * * * *,skip", columns="overlap", script=Outcome(duration=60))
    rig.run_until("10:00:30")
    rig.stand_in.inject(Fault.UNAVAILABLE, times=None, on="read")
    rig.run_until("10:07")
    rig.stand_in.clear_faults()
    rig.run_until("10:07:30")

    assert rig.states() == [OK, RUNNING]


def test_a_run_that_hangs_stops_blocking_at_its_timeout(rig):
    rig.schedule("ingest,*/5 * * * *,skip,12m", columns="overlap,timeout", script=Outcome(duration=math.inf))
    rig.run_until("10:15:30", every=10)

    assert rig.states() == [RUNNING, OVERLAPPED, OVERLAPPED, RUNNING]


@pytest.mark.parametrize(
    ("concurrency", "list_lag", "expected"),
    [
        pytest.param("cancel", 0, [SUPERSEDED, SUPERSEDED, RUNNING], id="cancel-in-progress"),
        pytest.param("cancel", 45, [SUPERSEDED, SUPERSEDED, RUNNING], id="with lists that lag"),
        pytest.param("queue", 0, [RUNNING, SUPERSEDED, State.QUEUED], id="the pending run is dropped"),
    ],
)
def test_a_run_that_its_concurrency_group_cancels_is_superseded(rig, concurrency, list_lag, expected):
    rig.stand_in.list_lag = list_lag
    rig.schedule("ingest,* * * * *", script=Outcome(duration=600), concurrency=concurrency)
    rig.run_until("10:02:20")

    assert rig.states() == expected


def test_a_job_that_meets_its_timeout_minutes_as_a_later_run_starts_is_not_excused(rig):
    rig.schedule("ingest,*/5 * * * *", script=Outcome("cancelled", duration=610))
    rig.run_until("10:11", every=10)

    assert rig.states()[0] is State.CANCELLED


def hourly_and_weekly(rig, overlap, weekly_minute, *, hourly="0", seconds=900):
    rig.schedule(
        f"ingest,{hourly} * * * *,,{overlap}",
        f"ingest,{weekly_minute} 10 * * 1,mode=full,{overlap}",
        columns="inputs,overlap",
        inputs={"mode": {}},
        script=Outcome(duration=seconds),
    )


@pytest.mark.parametrize(
    ("overlap", "weekly_minute"),
    [("skip", 5), ("replace", 5), ("wait", 5), ("skip", 0), ("replace", 0), ("wait", 0), ("allow", 0)],
)
def test_another_rows_work_waits_its_turn(rig, overlap, weekly_minute):
    hourly_and_weekly(rig, overlap, weekly_minute)
    rig.run_until("10:32", every=10)

    hourly, weekly = rig.runs()
    assert (rig.states(), hourly.inputs, weekly.inputs) == ([OK, OK], {}, {"mode": "full"})
    assert hourly.ended_at <= weekly.created_at


@pytest.mark.parametrize("overlap", ["skip", "replace"])
def test_a_frequent_row_neither_cancels_nor_starves_a_rare_one(rig, overlap):
    hourly_and_weekly(rig, overlap, 2, hourly="*/5", seconds=420)
    rig.run_until("10:21", every=10)

    [weekly] = (slot for slot in rig.slots() if slot.request.inputs)
    assert weekly.state is OK
    assert rig.runs()[-1].inputs == {}


def test_under_allow_a_row_that_waits_for_its_shared_minute_holds_up_no_other(rig):
    hourly_and_weekly(rig, "allow", 0, hourly="*/5")
    rig.run_until("10:10:30", every=10)

    assert rig.states() == [RUNNING, State.WAITING, RUNNING, RUNNING]


def test_a_long_weekly_run_is_not_held_to_the_hourly_rows_timeout(rig):
    hourly_and_weekly(rig, "wait", 20, hourly="*/5", seconds=10)
    rig.run_until("10:19", every=10)
    rig.workflow("ingest").script = lambda run, attempt: Outcome(duration=3600 if run == 6 else 10)
    rig.run_until("11:10", every=30)

    assert rig.runs()[-1].inputs == {"mode": "full"}
