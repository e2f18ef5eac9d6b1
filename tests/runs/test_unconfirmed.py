from datetime import timedelta
from itertools import pairwise

import pytest

from fsc_orchestration.dispatch.dispatcher import Dispatcher
from fsc_orchestration.dispatch.run_search import match_runs
from fsc_orchestration.github.model import ANY_BOT, Actor, Reply, Run
from fsc_orchestration.ledger.model import Slot, State
from fsc_orchestration.testing.github import Fault
from tests.simulation.parts import InlineExecutor
from tests.simulation.rig import REPO, START

HOURLY = "ingest,0 * * * *"


def assert_ran_once(rig):
    [slot], [run] = rig.slots("ingest"), [run for run in rig.runs("ingest") if run.actor == "scheduler"]
    assert (slot.state, slot.run_id) == (State.SUCCEEDED, run.id)
    return run


@pytest.mark.parametrize(
    ("fault", "requests"),
    [
        *((fault, 1) for fault in (Fault.ERROR_AFTER, Fault.DROP_AFTER, Fault.HANG_AFTER, Fault.NO_DETAILS)),
        *(
            (fault, 2)
            for fault in (Fault.ERROR_BEFORE, Fault.DROP_BEFORE, Fault.HANG_BEFORE, Fault.UNAVAILABLE)
        ),
    ],
)
@pytest.mark.parametrize(("list_lag", "skew"), [(0, 0), (60, -20.5), (60, 20.5)])
def test_an_unclear_dispatch_makes_one_run_within_two_minutes(rig, fault, requests, list_lag, skew):
    rig.stand_in.list_lag, rig.stand_in.clock_skew = list_lag, skew
    rig.schedule(HOURLY)
    rig.stand_in.inject(fault)
    rig.run_until("10:02")

    assert_ran_once(rig)
    assert len(rig.dispatches()) == requests


@pytest.mark.parametrize("was_sent", [False, True], ids=["before the request", "after the request"])
def test_a_crash_after_the_claim_makes_one_run(rig, was_sent):
    class NeverStarts(InlineExecutor):
        def submit(self, *task):
            return super().submit(lambda: None)

    rig.schedule(HOURLY)
    rig.clock.now = rig.at("10:00")
    pool = InlineExecutor() if was_sent else NeverStarts()
    Dispatcher(rig.ledger, rig.scheduler.github, rig.config.github, pool=pool).step()
    assert rig.states() == [State.SENDING]
    rig.restart()
    rig.run_until("10:02")

    assert_ran_once(rig)
    assert len(rig.dispatches()) == 1


@pytest.mark.parametrize("fault", [Fault.ERROR_BEFORE, Fault.ERROR_AFTER])
def test_a_persons_run_is_never_adopted(rig, fault):
    rig.schedule(HOURLY)
    rig.stand_in.inject(fault)
    rig.clock.now = rig.at("10:00")
    rig.stand_in.start_run(REPO, "ingest.yml", actor="someone")
    rig.tick()
    rig.run_until("10:02")

    assert_ran_once(rig)


@pytest.mark.parametrize(
    ("faults", "made_by_minute"),
    [
        pytest.param((Fault.ERROR_BEFORE, Fault.ERROR_AFTER), [1, 0], id="only the second made a run"),
        pytest.param((Fault.ERROR_AFTER, Fault.ERROR_BEFORE), [0, 1], id="only the first made a run"),
    ],
)
def test_two_unclear_slots_each_get_their_own_run(rig, faults, made_by_minute):
    rig.schedule("ingest,0 * * * *,n=0", "ingest,1 * * * *,n=1", columns="inputs", inputs={"n": {}})
    rig.stand_in.list_lag = 70
    for fault in faults:
        rig.stand_in.inject(fault)
    rig.run_until("10:05")

    assert [int(run.inputs["n"]) for run in rig.runs()] == made_by_minute
    assert {slot.run_id: slot.request.inputs for slot in rig.slots()} == {r.id: r.inputs for r in rig.runs()}


@pytest.mark.parametrize("witness_repo", [REPO, "acme/other"])
@pytest.mark.parametrize("witness_minute", [0, 1, 2])
def test_nothing_is_resent_while_a_known_run_shows_that_lists_are_behind(rig, witness_repo, witness_minute):
    rows = {REPO: ["ingest,2 * * * *"], "acme/other": []}
    rows[witness_repo].insert(0, f"before,{witness_minute} * * * *")
    for repo, own in rows.items():
        rig.schedule(*own, repo=repo)
    rig.stand_in.list_lag = 240
    rig.run_until("10:01:55")
    if witness_minute == 2:
        rig.stand_in.inject(Fault.SLOW, repo=REPO, seconds=0, times=int(witness_repo == REPO))
    rig.stand_in.inject(Fault.ERROR_AFTER, repo=REPO)
    rig.run_until("10:07")

    assert_ran_once(rig)
    assert rig.slots("ingest")[0].unclear_replies == 1


def test_a_witness_that_was_deleted_does_not_hold_a_resend_back(rig):
    rig.schedule("before,0 * * * *", "ingest,1 * * * *")
    rig.run_until("10:00:30")
    rig.stand_in.delete_run(rig.runs()[0].id)
    rig.stand_in.inject(Fault.ERROR_BEFORE)
    rig.run_until("10:03")

    assert_ran_once(rig)


@pytest.mark.parametrize("status", [500, 429])
def test_a_witness_that_cannot_be_asked_just_now_holds_a_resend_back(rig, status):
    rig.schedule("ingest,0-1 10 * * *")
    rig.stand_in.list_lag = 240
    rig.run_until("10:00:55")
    github, by_id = rig.transport, f"/runs/{rig.runs()[0].id}"

    def ailing(method, path, *rest):
        return (
            Reply(status, {"retry-after": "1"}, "") if path.endswith(by_id) else github(method, path, *rest)
        )

    rig.transport = ailing
    rig.restart()
    rig.stand_in.inject(Fault.ERROR_AFTER)
    rig.run_until("10:07")

    assert [slot.run_id for slot in rig.slots()] == [run.id for run in rig.runs()]


def test_a_passing_403_does_not_make_us_disown_our_runs(rig):
    rig.schedule(HOURLY)
    github = rig.transport

    def behind_a_proxy(method, path, *rest):
        is_blocked = method == "GET" and rig.at("10:00") <= rig.clock() < rig.at("10:00:20")
        return Reply(403, {}, "Forbidden") if is_blocked else github(method, path, *rest)

    rig.transport = behind_a_proxy
    rig.restart()
    rig.stand_in.inject(Fault.ERROR_AFTER)
    rig.run_until("10:03")

    assert_ran_once(rig)


def test_nothing_is_resent_while_runs_cannot_be_listed(rig):
    rig.schedule("ingest,0 10 4 * *")
    rig.run_until("09:59:55")
    rig.stand_in.inject(Fault.ERROR_AFTER)
    rig.stand_in.inject(Fault.UNAVAILABLE, times=None, on="read")
    rig.run_for(hours=23, every=3600)
    assert rig.states() == [State.UNCLEAR]

    rig.run_for(hours=2, every=3600)
    assert rig.states() == [State.LOST]
    assert len(rig.dispatches()) == 1


def test_an_unclear_slot_is_still_looked_for_after_days_of_downtime(rig):
    rig.schedule("ingest,0 10 4 * *")
    rig.stand_in.list_lag = 30
    rig.stand_in.inject(Fault.DROP_AFTER)
    rig.run_until("10:00:05")
    rig.down_until(rig.clock() + timedelta(days=3))
    rig.run_for(seconds=30)

    assert_ran_once(rig)


def test_an_accepted_dispatch_is_never_resent_even_if_no_run_shows(rig):
    rig.schedule("ingest,0 10 * * *")
    rig.stand_in.list_lag = 10_000
    rig.stand_in.inject(Fault.NO_DETAILS)
    rig.run_until("11:02", every=60)

    assert rig.states() == [State.LOST]
    assert len(rig.dispatches()) == 1


@pytest.mark.parametrize("lag", ["create_lag", "list_lag"])
@pytest.mark.parametrize("seconds", [100, 1800])
def test_an_accepted_run_that_shows_late_is_followed_and_starts_its_after_row(rig, lag, seconds):
    rig.schedule("ingest,0 10 * * *,", "publish,,ingest", columns="after")
    rig.stand_in.refuses_run_details = True
    setattr(rig.stand_in, lag, seconds)
    rig.run_until(rig.at("10:00:40") + timedelta(seconds=seconds), every=10)

    assert_ran_once(rig)
    assert [slot.sent_at is not None for slot in rig.slots("publish")] == [True]


@pytest.mark.parametrize(
    ("create_lags", "list_lag"),
    [
        pytest.param([100, 100, 100], 0, id="all created late"),
        pytest.param([200, 200, 200], 100, id="created late and listed later"),
        pytest.param([0, 0, 0], 100, id="all listed late"),
        pytest.param([100, 0, 0], 0, id="the first overtaken"),
        pytest.param([0, 100, 0], 0, id="the second overtaken"),
        pytest.param([9000, 0, 0], 0, id="the first never created"),
    ],
)
def test_accepted_slots_that_wait_together_each_get_their_own_run(rig, create_lags, list_lag):
    rig.schedule(*(f"ingest,{n} 10 * * *,n={n}" for n in range(3)), columns="inputs", inputs={"n": {}})
    rig.stand_in.refuses_run_details, rig.stand_in.list_lag = True, list_lag
    for minute, rig.stand_in.create_lag in enumerate(create_lags):
        rig.run_until(f"10:0{minute}:30")
    rig.run_until("10:09")

    found = {slot.run_id: slot.request.inputs for slot in rig.slots() if slot.run_id}
    assert found == {run.id: run.inputs for run in rig.runs()}
    assert [request.status for request in rig.dispatches()].count(204) == 3


def test_a_github_that_keeps_failing_is_asked_less_and_less(rig):
    rig.schedule(HOURLY)
    rig.stand_in.inject(Fault.ERROR_BEFORE, times=None)
    rig.run_until("10:12", every=15)

    times = [request.at for request in rig.dispatches()]
    assert [(later - earlier).seconds // 90 for earlier, later in pairwise(times)] == [1, 2, 4]


def run(seconds=0, login="us", kind="User", **values):
    values = {"id": 9, "event": "workflow_dispatch", "head_branch": "main", **values}
    return Run(created_at=START + timedelta(seconds=seconds), actor=Actor(login, kind), **values)


@pytest.mark.parametrize(
    ("runs", "login", "is_adopted"),
    [
        pytest.param([run()], "us", True, id="ours"),
        pytest.param([run(-1)], "us", True, id="within GitHub's rounding"),
        pytest.param([run(-2)], "us", False, id="made before we asked"),
        pytest.param([run(90)], "us", True, id="made slowly"),
        pytest.param([run(91)], "us", False, id="made too long after"),
        pytest.param([run(login="someone")], "us", False, id="a person's"),
        pytest.param([run(head_branch="feature")], "us", False, id="on another branch"),
        pytest.param([run(event="push")], "us", False, id="from a push"),
        pytest.param([run(id=1)], "us", False, id="another slot's"),
        pytest.param([run(kind="Bot")], ANY_BOT, True, id="a bot's, with a bot's token"),
        pytest.param([run()], ANY_BOT, False, id="a person's, with a bot's token"),
        pytest.param([run(), run(-60, id=1)], "new", True, id="made with the token we had before"),
        pytest.param([run(login="someone"), run(-60, id=1)], None, False, id="our last run names us"),
    ],
)
def test_which_run_is_adopted(runs, login, is_adopted):
    slot = Slot(id=7, repo=REPO, workflow="ingest", due_at=START, first_sent_at=START, sent_at=START)

    found = match_runs([slot], runs, taken={1}, login=login, refs={7: "refs/heads/main"}, skew=timedelta(0))

    assert found == ({7: runs[0]} if is_adopted else {})
