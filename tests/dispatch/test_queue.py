from collections import Counter
from datetime import timedelta

import pytest

from fsc_orchestration.dispatch.planner import record_manual
from fsc_orchestration.dispatch.queue import SendQueue
from fsc_orchestration.ledger import stored_schedules
from fsc_orchestration.ledger.model import Slot, State
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.testing.github import Fault, Outcome
from tests.health.watched import WatchedRig
from tests.simulation.rig import REPO, START, Rig


def rows(count, cron="0 * * * *", name="job"):
    return [f"{name}{n},{cron}" for n in range(count)]


def seconds_sent(rig):
    return [(request.at - rig.at("10:00")).total_seconds() for request in rig.dispatches()]


def run_ticks(rig, until):
    """As Dagster does: each call stays as long as it likes, and the next comes on its 5 s round."""
    lengths = []
    while rig.clock() < rig.at(until):
        began = rig.clock()
        rig.scheduler.dispatcher.run()
        lengths.append((rig.clock() - began).total_seconds())
        rig.scheduler.poller.run()
        rig.clock.sleep(5)
    return lengths


@pytest.mark.parametrize("phase", [0.0, 1.7, 4.99])
def test_a_tick_waits_for_the_instant_and_reads_the_switches_only_then(rig, phase):
    rig.schedule(*rows(50))
    rig.clock.now = rig.at("09:59:45") + timedelta(seconds=phase)
    read_at = []

    assert rig.scheduler.dispatcher.run(lambda due: read_at.append((rig.clock(), len(due)))) == 50
    assert read_at == [(rig.at("10:00"), 50)]
    assert seconds_sent(rig) == [0] * 50
    assert {request.is_dispatch for request in rig.stand_in.requests if request.at == rig.at("10:00")} == {
        True
    }


def test_a_tick_with_nothing_near_returns_at_once(rig):
    rig.schedule(*rows(1))

    assert (rig.scheduler.dispatcher.run(), rig.clock()) == (0, START)


def test_two_dispatchers_together_keep_to_eighty_a_minute_oldest_first(rig):
    rig.schedule(*rows(100), *rows(70, "1 * * * *", "later"))
    rig.after_tick.append(rig.new_scheduler().tick)
    rig.run_until("10:02:30")

    assert Counter(seconds_sent(rig)) == {0: 80, 60: 80, 120: 10}
    assert [run.file[:3] for run in rig.runs()] == ["job"] * 100 + ["lat"] * 70


@pytest.mark.parametrize("overlap", ["allow", "skip", "wait", "replace"])
@pytest.mark.parametrize(("max_late", "schedulers"), [("", "one"), ("30s", "restarting"), ("", "two")])
def test_overloaded_workflows_take_turns(tmp_path, overlap, max_late, schedulers):
    with Rig(tmp_path, dispatches_per_minute=8) as rig:
        rig.schedule(*rows(30, f"* * * * *,{overlap},{max_late}"), columns="overlap,max_late")
        others = {"one": [], "restarting": [rig.restart], "two": [rig.new_scheduler().tick]}
        rig.after_tick += others[schedulers]
        rig.run_until("10:14:50", every=20)

        assert Counter(run.file for run in rig.runs()) == {f"job{n}.yml": 4 for n in range(30)}


def test_a_daily_workflow_is_not_crowded_out_by_an_overload(tmp_path):
    with Rig(tmp_path, dispatches_per_minute=8) as rig:
        rig.schedule(*rows(30, "* * * * *,"), "nightly,10 10 * * *,2m", columns="max_late")
        rig.run_until("10:11", every=20)

        assert [slot.lag for slot in rig.slots("nightly")] == [timedelta(0)]


def test_a_limit_and_a_pace_met_while_the_clock_was_a_day_ahead_do_not_last_a_day(tmp_path):
    with Rig(tmp_path, dispatches_per_minute=2) as rig:
        rig.schedule(*rows(2, "0 0 1 1 *"))
        rig.tick()
        rig.clock.sleep(86_400)
        rig.stand_in.inject(Fault.LIMIT_429, on="read")
        run_by_hand(rig, "job0", "job1")
        rig.run_for(seconds=10)
        rig.clock.sleep(-86_400)
        rig.run_for(seconds=5)
        run_by_hand(rig, "job0")
        rig.run_for(minutes=2)

        assert len(rig.runs()) == 3


def run_by_hand(rig, *workflows):
    with rig.ledger.write() as db:
        for workflow in workflows:
            record_manual(
                db, stored_schedules.entry(db, Key(REPO, workflow)).schedule, by="tester", now=rig.clock()
            )


@pytest.mark.parametrize(
    ("fault", "quiet_for"),
    [
        (Fault.LIMIT_403, 25),
        (Fault.LIMIT_429, 25),
        (Fault.LIMIT_403_NO_RETRY_AFTER, 60),
        (Fault.LIMIT_429_NO_RETRY_AFTER, 60),
    ],
)
def test_after_a_limit_it_waits_then_goes_one_at_a_time_and_loses_nothing(rig, fault, quiet_for):
    rig.schedule(*rows(10))
    rig.stand_in.inject(fault, seconds=25)
    rig.run_until("10:00")
    rig.restart()
    run_ticks(rig, "10:02")

    later = [(request.at - rig.at("10:00")).total_seconds() for request in rig.stand_in.requests]
    assert not [second for second in later if 0 < second < quiet_for]
    assert seconds_sent(rig) == [0, *range(quiet_for, quiet_for + 10)]
    assert rig.states() == [State.SUCCEEDED] * 10


@pytest.mark.parametrize("phase", range(0, 40, 8))
def test_a_long_backlog_keeps_no_tick_past_its_budget(rig, phase):
    rig.schedule(*rows(70), "minutely,* * * * *")
    rig.stand_in.inject(Fault.LIMIT_429, seconds=phase + 1)

    assert 30 <= max(run_ticks(rig, "10:02:30")) <= 50
    assert len(rig.runs()) == 73


def test_an_empty_hourly_budget_is_waited_out(rig):
    rig.stand_in.hourly_limit = 10
    rig.schedule(*rows(12, "0 10 * * *"))
    rig.run_until("10:58", every=60)
    rig.stand_in.hourly_limit = 5000
    rig.run_until("11:01")

    assert len(rig.runs()) == 12
    assert [request.status for request in rig.stand_in.requests].count(403) == 1


def test_the_last_of_the_budget_goes_to_dispatches(rig):
    rig.stand_in.hourly_limit = 200
    rig.schedule(*rows(3, "* * * * *"), script=Outcome(queued=20, duration=20))
    rig.run_until("10:00:55")
    while rig.stand_in.counted_requests < 185:
        rig.scheduler.github.session.request("GET", "acme/models", "/user")
    seen = len(rig.stand_in.requests)
    rig.run_until("10:05:30")

    assert [request.is_dispatch for request in rig.stand_in.requests[seen:]] == [True] * 15


def test_a_slot_that_could_not_connect_goes_when_github_is_back(rig):
    rig.schedule(*rows(1))
    rig.transport.connected = False
    rig.run_until("10:10", every=20)
    assert "Could not connect" in rig.slots()[0].reason

    rig.transport.connected = True
    rig.run_until("10:11:20")
    assert (rig.states(), len(rig.runs())) == ([State.SUCCEEDED], 1)


@pytest.mark.parametrize(
    ("in_flight", "slow", "expected"),
    [
        pytest.param({}, [], "aabb", id="oldest first"),
        pytest.param({"a": 10}, [], "bbaa", id="a repo with half the connections goes last"),
        pytest.param({"a": 9}, ["a"], "abb", id="a slow repo gets no more than half"),
    ],
)
def test_whose_turn_it_is(in_flight, slow, expected):
    line = SendQueue(
        Slot(repo=repo, workflow="w", due_at=START + timedelta(seconds=n)) for n, repo in enumerate("aabb")
    )
    busy, order = Counter(in_flight), ""
    while slot := line.pop(busy, slow, 20):
        busy[slot.repo] += 1
        order += slot.repo

    assert order == expected


@pytest.mark.parametrize("overlap", ["allow", "skip", "wait", "replace"])
def test_an_overload_is_one_incident_until_it_ends(tmp_path, overlap):
    with WatchedRig(tmp_path, dispatches_per_minute=4) as rig:
        rig.schedule(*rows(9, f"0-19 10 * * *,{overlap}"), columns="overlap")
        rig.run_until("10:19", every=30)
        assert [each.title for each in rig.open_incidents()] == ["More slots are due than the pace allows"]
        assert not rig.report().healthy

        rig.run_until("10:45", every=30)
        assert rig.open_incidents() == []


def test_slots_that_yield_to_a_long_run_are_no_overload(tmp_path):
    with WatchedRig(tmp_path) as rig:
        rig.schedule(*rows(4, "* * * * *,wait"), columns="overlap", script=Outcome(duration=150))
        rig.run_until("10:10", every=15)

        assert State.SUPERSEDED in rig.states()
        assert rig.open_incidents() == []
