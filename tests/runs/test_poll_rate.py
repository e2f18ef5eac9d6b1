"""How soon a run's end is seen, and what that costs of GitHub's limits."""

import math
from collections import Counter
from datetime import timedelta
from itertools import pairwise

import pytest

from benchmarks.measure import most_in_a_minute
from fsc_orchestration.dispatch.dispatcher import PromptDispatcher
from fsc_orchestration.ledger.model import State
from fsc_orchestration.runs.poll_rate import Need, poll_intervals
from fsc_orchestration.runs.poller import RunPoller
from fsc_orchestration.runs.repo_poller import RepoPoller
from fsc_orchestration.testing.github import Outcome
from tests.simulation.parts import InlineExecutor
from tests.simulation.rig import REPO, Rig

ENDLESS = Outcome(duration=math.inf)
BUSY = (Need.AWAITED, Need.NEAR_END, Need.RUNNING)


@pytest.mark.parametrize(
    ("repos", "seconds"),
    [
        pytest.param((1, 1, 1), (2, 2, 2), id="a small team"),
        pytest.param((3, 0, 25), (2, 6, 6), id="a fleet"),
        pytest.param((1, 3, 22), (2, 2, 6), id="spare polls go to runs near their end"),
        pytest.param((40, 1, 1), (7.4, 7.6, 7.6), id="nearly all are awaited"),
        pytest.param((2, 100, 180), (2, 60, 60), id="ten fleets"),
    ],
)
def test_polls_are_shared_out_by_need(repos, seconds):
    intervals = poll_intervals(Counter(dict(zip(BUSY, repos, strict=True))), share_left=1)
    found = [intervals[need].total_seconds() for need in BUSY]

    assert [s for s, count in zip(found, repos, strict=True) if count] == pytest.approx(
        [s for s, count in zip(seconds, repos, strict=True) if count], rel=0.01
    )
    assert sum(count * 60 / s for count, s in zip(repos, found, strict=True)) <= 340.01


def polls_of(rig, repo):
    return [seen.at for seen in rig.stand_in.requests if seen.path.endswith(f"{repo}/actions/runs")]


def busy_fleet(rig, count):
    for number in range(count):
        rig.schedule("long,0 * * * *", "burst,2 * * * *", repo=f"acme/busy{number}", script=ENDLESS)


def test_a_busy_fleet_stays_under_450_requests_a_minute_and_an_awaited_run_is_still_polled_every_2_s(rig):
    busy_fleet(rig, 42)
    rig.schedule("leader,0 * * * *,", "follower,,leader", columns="after", script=ENDLESS)
    rig.run_until("09:59:55")
    rig.run_until("10:02:40", every=0.5)

    assert most_in_a_minute(seen.at for seen in rig.stand_in.requests) < 450
    assert max(
        b - a for a, b in pairwise(at for at in polls_of(rig, REPO) if at > rig.at("10:01"))
    ) <= timedelta(seconds=2)


def test_runs_are_followed_even_when_dispatches_alone_pass_the_limit(tmp_path):
    with Rig(tmp_path, dispatches_per_minute=0) as rig:
        rig.schedule(*(f"job{number},0 * * * *" for number in range(430)), repo="acme/crowd", script=ENDLESS)
        rig.schedule("ingest,0 * * * *")
        rig.clock.now = rig.at("10:00")
        while rig.scheduler.dispatcher.step():
            pass
        rig.clock.sleep(5)
        rig.scheduler.poller.run()

        assert rig.states("ingest") == [State.SUCCEEDED]


def test_one_failure_has_every_busy_repo_polled_at_once(rig):
    busy_fleet(rig, 30)
    rig.run_until("10:01:10")
    rig.run_until("10:01:20", every=0.5)
    for run in rig.runs():
        rig.stand_in.finish(run.id, "failure")
    while State.FAILED not in rig.states():
        rig.run_for(seconds=0.5, every=0.5)
    rig.run_for(seconds=1, every=0.5)

    assert set(rig.states()) == {State.FAILED}


def test_a_run_whose_dispatch_is_answered_during_a_poll_keeps_its_start_time(rig):
    rig.schedule("ingest,0 * * * *", script=Outcome(duration=20))
    rig.clock.now = rig.at("10:00")
    rig.scheduler.dispatcher.step()

    class AnsweredMeanwhile:
        read = rig.ledger.read

        def write(self):
            rig.scheduler.dispatcher.step()
            return rig.ledger.write()

    RepoPoller(AnsweredMeanwhile(), rig.scheduler.github).poll(REPO, [])
    rig.run_until("10:01")

    assert [slot.duration for slot in rig.slots()] == [timedelta(seconds=20)]


def test_a_backfill_reads_its_switch_before_each_slot(rig):
    rig.schedule("ingest,30 * * * *")
    rig.backfill("06:00", "09:00")
    rig.clock.sleep(1)
    rig.scheduler.dispatcher.run(lambda entries: rig.flip(str(entries[0].key), on=False))

    assert rig.runs() == []


def test_nothing_is_sent_between_ticks_while_the_dispatch_sensor_is_off(rig):
    rig.schedule("leader,0 * * * *,", "follower,,leader", columns="after")
    rig.run_until("10:00")
    rig.clock.sleep(3)
    rig.scheduler.poller.run()
    PromptDispatcher(rig.ledger, rig.scheduler.github, rig.config.github, InlineExecutor()).run(lambda: False)

    assert rig.states("follower") == [State.WAITING]


def test_an_after_row_goes_without_waiting_for_a_tick_unless_its_switch_was_just_clicked_off(rig):
    rig.schedule("leader,0 * * * *,", "goes,,leader", "clicked,,leader", columns="after")
    rig.run_until("10:00")
    parts, pool = (rig.ledger, rig.scheduler.github, rig.config.github), InlineExecutor()
    read = []

    def read_switches(entries):
        read.extend(entry.key.workflow for entry in entries)
        rig.flip(f"{REPO}/clicked", on=False)

    rig.clock.sleep(3)
    RunPoller(*parts, pool=pool, read_switches=read_switches, on_end=PromptDispatcher(*parts, pool).run).run()

    assert sorted(read) == ["clicked", "goes"]
    assert (rig.states("goes"), rig.states("clicked")) == ([State.QUEUED], [State.PAUSED])
