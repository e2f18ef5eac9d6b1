import pytest

from fsc_orchestration.ledger.model import Cause, State
from fsc_orchestration.testing.github import Fault, Outcome
from tests.simulation.rig import REPO


def passes_on(attempt):
    return lambda _, number: Outcome("success" if number >= attempt else "failure")


def reruns(rig):
    return [request.at for request in rig.stand_in.requests if request.path.endswith("/rerun-failed-jobs")]


@pytest.mark.parametrize(
    ("retries", "state", "attempts"),
    [("", State.FAILED, 1), ("1", State.FAILED, 2), ("2", State.SUCCEEDED, 3), ("5", State.SUCCEEDED, 3)],
)
def test_failed_jobs_are_rerun_as_often_as_the_row_allows(rig, retries, state, attempts):
    rig.schedule(f"ingest,0 * * * *,{retries}", columns="retries", script=passes_on(3))
    rig.run_until("10:05")

    assert rig.states() == [state]
    assert [run.attempt for run in rig.runs()] == [attempts]


def test_retries_back_off(rig):
    rig.schedule("ingest,0 * * * *,3", columns="retries", script=Outcome("failure"))
    rig.run_until("10:06")

    first, second, third = reruns(rig)
    gaps = (first - rig.at("10:00"), second - first, third - second)
    assert [gap.seconds // 30 for gap in gaps] == [1, 2, 4]


@pytest.mark.parametrize(("fault", "requests"), [(Fault.DROP_AFTER, 1), (Fault.DROP_BEFORE, 2)])
def test_an_unclear_rerun_makes_one_attempt(rig, fault, requests):
    rig.schedule("ingest,0 * * * *,1", columns="retries", script=Outcome("failure"))
    rig.run_until("10:00:20")
    rig.stand_in.inject(Fault.SLOW, on="read", times=None, seconds=0)
    rig.stand_in.inject(fault, on="any")
    rig.run_until("10:05")

    assert len(reruns(rig)) == requests
    assert (rig.states(), rig.runs()[0].attempt) == ([State.FAILED], 2)


def test_a_pause_calls_off_a_retry(rig):
    rig.schedule("ingest,0 * * * *,1", columns="retries", script=Outcome("failure"))
    rig.run_until("10:00:20")
    rig.flip(on=False)
    rig.run_until("10:02")

    assert (rig.states(), reruns(rig)) == ([State.FAILED], [])


def test_a_retry_that_an_outage_held_past_its_timeout_does_not_overlap_the_next_run(rig):
    rig.schedule("ingest,0 * * * *,1,wait,30m", columns="retries,overlap,timeout", script=Outcome("failure"))
    rig.run_until("10:00:20")
    rig.workflow("ingest").script = Outcome(duration=600)
    rig.down_until("11:05")
    rig.run_until("11:06")

    assert (rig.states(), reruns(rig)) == ([State.FAILED, State.RUNNING], [])


def test_a_refused_retry_leaves_the_failure_and_says_why(rig):
    rig.schedule("ingest,0 * * * *,1", columns="retries", script=Outcome("failure"))
    rig.run_until("10:00:20")
    rig.stand_in.read_only.add(rig.config.env["GITHUB_TOKEN"])
    rig.run_until("10:02")

    assert rig.states() == [State.FAILED]
    assert "could not be retried. GitHub answered 403" in rig.slots()[0].reason


def test_after_chains_workflows_across_repos(rig):
    rig.schedule("ingest,0 * * * *,", "transform,,ingest", columns="after", script=Outcome(duration=100))
    rig.schedule(f"publish,,{REPO}/transform", repo="acme/site", columns="after")
    rig.run_until("10:05")

    ingest, transform, publish = rig.runs()
    assert [run.file for run in (ingest, transform, publish)] == [
        "ingest.yml",
        "transform.yml",
        "publish.yml",
    ]
    for earlier, later in ((ingest, transform), (transform, publish)):
        assert 0 <= (later.created_at - earlier.ended_at).total_seconds() <= 15
    assert (rig.slots()[1].cause, rig.slots()[1].asked_by) == (Cause.AFTER, f"{REPO}/ingest")


@pytest.mark.parametrize(
    ("script", "paused", "expected"),
    [
        pytest.param(Outcome("failure"), False, [], id="not after a failure"),
        pytest.param(Outcome("skipped"), False, [], id="nor after a run that did nothing"),
        pytest.param(passes_on(2), False, [State.SUCCEEDED], id="once, after a retry"),
        pytest.param(Outcome(), True, [State.PAUSED], id="not while paused"),
    ],
)
def test_when_a_follower_runs(rig, script, paused, expected):
    rig.schedule("ingest,0 * * * *,,1", "transform,,ingest,", columns="after,retries")
    rig.workflow("ingest").script = script
    rig.flip("*/transform", on=not paused)
    other = rig.new_scheduler()
    rig.after_tick.append(other.tick)
    rig.run_until("10:03")

    assert rig.states("transform") == expected


@pytest.mark.parametrize("rows", [[], ["ingest,0 * * * *,1,false"]], ids=["removed", "disabled"])
def test_taking_a_row_out_calls_off_its_retry(rig, rows):
    rig.schedule("ingest,0 * * * *,1,true", columns="retries,enabled", script=Outcome("failure"))
    rig.run_until("10:00:20")
    rig.schedule("other,0 0 * * *,,", *rows, columns="retries,enabled")
    rig.run_until("10:02")

    assert (rig.states(), reruns(rig)) == ([State.FAILED], [])
    assert "removed or disabled" in rig.slots()[0].reason


@pytest.mark.parametrize("down_from", ["10:00:00", "10:00:20"], ids=["failure unseen", "failure seen"])
@pytest.mark.parametrize(("back_at", "requests"), [("11:10", 1), ("11:20", 0)])
def test_an_outage_holds_a_retry_no_longer_than_max_late(rig, down_from, back_at, requests):
    rig.schedule("ingest,0 10 * * *,1,1h", columns="retries,max_late", script=Outcome("failure"))
    rig.run_until(down_from)
    rig.down_until(back_at)
    rig.run_for(minutes=2)

    assert (rig.states(), len(reruns(rig))) == ([State.FAILED], requests)


def test_rows_that_follow_one_workflow_with_different_inputs_each_run(rig):
    rows = ("ingest,0 * * * *,,", *(f"load,,ingest,n={n}" for n in (1, 2)))
    rig.schedule(*rows, columns="after,inputs", inputs={"n": {}})
    rig.run_until("10:02")

    assert [run.inputs for run in rig.runs("load")] == [{"n": "1"}, {"n": "2"}]
