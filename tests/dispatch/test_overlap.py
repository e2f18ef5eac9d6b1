import math

import pytest

from fsc_orchestration.ledger.records import State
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
