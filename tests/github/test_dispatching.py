import logging
import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest

from fsc_orchestration.config import GitHubSettings
from fsc_orchestration.dispatch.dispatcher import Dispatcher
from fsc_orchestration.errors import UserError
from fsc_orchestration.github.client import connect
from fsc_orchestration.github.model import Accepted, Deferred, Refused, Unknown
from fsc_orchestration.ledger.model import State
from fsc_orchestration.testing.github import Fault, Outcome
from fsc_orchestration.times import utc_now
from tests.simulation.rig import REPO

HOURLY = "ingest,0 * * * *"
PREFIXES = pytest.mark.parametrize("prefix", ["", "/api/v3"], ids=["github.com", "enterprise"])


def dispatch(github, **request):
    defaults = {
        "file": "ingest.yml",
        "ref": "main",
        "inputs": {},
        "by": github.session.clock() + timedelta(hours=1),
    }
    return github.dispatch(REPO, "ingest", **defaults | request)


@pytest.fixture
def rig(served):
    rig = served()
    rig.schedule(HOURLY)
    return rig


@pytest.mark.parametrize(
    ("fault", "answer", "runs"),
    [
        (Fault.ERROR_AFTER, Unknown, 1),
        (Fault.ERROR_BEFORE, Unknown, 0),
        (Fault.DROP_AFTER, Unknown, 1),
        (Fault.DROP_BEFORE, Unknown, 0),
        (Fault.UNAVAILABLE, Unknown, 0),
        (Fault.NO_DETAILS, Accepted, 1),
        (Fault.LIMIT_403, Deferred, 0),
        (Fault.LIMIT_429, Deferred, 0),
        (Fault.LIMIT_403_NO_RETRY_AFTER, Deferred, 0),
    ],
)
def test_a_dispatch_is_sent_once_whatever_comes_back(rig, fault, answer, runs):
    rig.scheduler.github.ping(REPO)  # A kept-alive connection is the one that libraries like to retry on.
    rig.stand_in.inject(fault, times=None)

    assert type(dispatch(rig.scheduler.github)) is answer
    assert (len(rig.dispatches()), len(rig.runs())) == (1, runs)


def test_a_refused_connection_is_safe_to_try_again(rig):
    github = connect(replace(rig.config, env={"GITHUB_TOKEN": "t", "GITHUB_API_URL": "http://127.0.0.1:9"}))

    assert dispatch(github) == Deferred(None, "Could not connect to GitHub (ConnectionError).")


def test_nothing_is_sent_once_the_claim_has_run_out(rig):
    assert type(dispatch(rig.scheduler.github, by=rig.clock() - timedelta(seconds=1))) is Deferred
    assert rig.stand_in.requests == []


@pytest.mark.parametrize(
    ("settings", "request_", "status", "fix"),
    [
        ({"state": "disabled_inactivity"}, {}, 422, "Enable the workflow"),
        ({"dispatchable": False}, {}, 422, "Add workflow_dispatch"),
        ({}, {"ref": "gone"}, 422, "No ref found for: gone. Name a branch"),
        ({"inputs": {"target": {"required": True}}}, {}, 422, "'target' not provided. Give the input"),
        ({}, {"inputs": {"x": "1"}}, 422, "Declare the input"),
        ({}, {"file": "../../x y?.yml"}, 404, "on the default branch"),
    ],
)
def test_a_refusal_has_githubs_message_and_the_fix(rig, settings, request_, status, fix):
    rig.stand_in.add_workflow(REPO, "ingest.yml", **settings)

    answer = dispatch(rig.scheduler.github, **request_)

    assert (type(answer), answer.status, rig.runs()) == (Refused, status, [])
    assert fix in answer.reason


@pytest.mark.parametrize(
    ("kind", "fix"), [("revoked", "Replace GITHUB_TOKEN"), ("read_only", "write access")]
)
def test_a_bad_token_is_explained_and_never_shown(rig, caplog, kind, fix):
    token = rig.config.env["GITHUB_TOKEN"]
    getattr(rig.stand_in, kind).add(token)
    with caplog.at_level(logging.DEBUG), caplog.at_level(logging.DEBUG, "github"):
        rig.run_until("10:00:05")

    [slot] = rig.slots()
    assert slot.state is State.REFUSED
    assert fix in slot.reason
    assert token not in repr(slot) + caplog.text


@PREFIXES
def test_a_server_that_refuses_run_details_is_asked_only_once(served, prefix):
    rig = served(prefix)
    rig.stand_in.refuses_run_details = True
    rig.schedule("ingest,* * * * *")
    rig.run_until("10:01:20")

    assert [request.status for request in rig.dispatches()] == [422, 204, 204]
    assert [(s.state, s.run_id) for s in rig.slots()] == [(State.SUCCEEDED, run.id) for run in rig.runs()]


@PREFIXES
def test_a_renamed_repo_is_followed_and_then_asked_directly(served, prefix):
    rig = served(prefix)
    rig.schedule("ingest,* * * * *")
    rig.stand_in.rename_repo(REPO, "acme/renamed")
    rig.run_until("10:01:20")

    assert [request.status for request in rig.dispatches()] == [307, 200, 200]
    assert rig.states() == [State.SUCCEEDED] * 2
    assert 301 not in [request.status for request in rig.stand_in.requests if request.at >= rig.at("10:00")]


def test_the_default_branch_is_looked_up_and_followed_when_it_changes(rig):
    repo = rig.stand_in.repos_by_name[REPO]
    rig.run_until("09:59:55")
    repo.default_branch, repo.refs = "trunk", {"trunk"}
    rig.run_until("10:00:20")

    assert [run.ref for run in rig.runs()] == ["trunk"]


def test_a_file_of_unknown_ending_is_found_and_so_are_its_runs(rig):
    rig.stand_in.add_workflow(REPO, "other.yaml")
    github = rig.scheduler.github

    answer = github.dispatch(REPO, "other", file=None, ref=None, inputs={}, by=rig.clock())

    rig.stand_in.add_workflow(REPO, "other.yml", state="deleted")
    listed = rig.new_scheduler().github.runs_back_to(REPO, "other", None, rig.clock())
    assert [run.id for run in listed] == [answer.run_id]


def test_a_burst_on_real_threads_stays_within_twenty_and_mixes_nothing_up(served):
    rig = served(dispatches_per_minute=0)
    rig.schedule(*(f"job{n},0 * * * *,n={n}" for n in range(100)), columns="inputs", inputs={"n": {}})
    rig.run_until("09:59:05")
    rig.stand_in.latency = 0.05
    rig.clock.now = rig.at("10:00")

    with ThreadPoolExecutor(50) as pool:
        assert Dispatcher(rig.ledger, rig.scheduler.github, rig.config.github, pool=pool).run() == 100

    assert 1 < rig.stand_in.most_in_flight <= 20
    assert Counter((run.file, run.inputs["n"]) for run in rig.runs()) == {
        (f"job{n}.yml", str(n)): 1 for n in range(100)
    }
    assert {slot.run_id: f"{slot.workflow}.yml" for slot in rig.slots()} == {r.id: r.file for r in rig.runs()}


def test_a_repo_that_hangs_delays_no_other(served):
    rig = served()
    rig.schedule(*(f"job{n},0 * * * *" for n in range(30)), repo="acme/hanging")
    rig.schedule(*(f"job{n},0 * * * *" for n in range(15)))
    rig.run_until("09:59:05")
    rig.stand_in.inject(Fault.HANG_BEFORE, times=None, repo="acme/hanging")
    rig.clock.now = rig.at("10:00")
    dispatcher, deadline = (
        Dispatcher(rig.ledger, rig.scheduler.github, rig.config.github),
        utc_now() + timedelta(minutes=1),
    )

    while rig.states().count(State.QUEUED) < 15 and utc_now() < deadline:
        dispatcher.step()

    assert len(rig.runs()) == 15
    assert State.UNCLEAR not in rig.states()


def test_a_run_behind_1500_newer_ones_is_followed_and_a_rerun_too(rig):
    rig.workflow("ingest").script = Outcome(duration=math.inf)
    rig.stand_in.add_workflow(REPO, "ci.yml")
    rig.run_until("10:00:10")
    for _ in range(1500):
        rig.stand_in.start_run(REPO, "ci.yml", event="push")
    [slot] = rig.slots()
    rig.stand_in.finish(slot.run_id, "failure")
    rig.run_until("10:00:25")
    assert rig.states() == [State.FAILED]

    rig.workflow("ingest").script = Outcome()
    rig.stand_in.rerun(slot.run_id)
    rig.run_until("10:06", every=30)
    assert rig.states() == [State.SUCCEEDED]


def test_an_unclear_dispatch_is_found_pages_down_its_workflows_list(rig):
    rig.stand_in.inject(Fault.DROP_AFTER)
    rig.clock.now = rig.at("10:00")
    rig.scheduler.dispatcher.step()
    for _ in range(160):
        rig.stand_in.start_run(REPO, "ingest.yml", event="push")
    rig.run_until("10:00:30")

    assert [(slot.state, slot.run_id) for slot in rig.slots()] == [(State.SUCCEEDED, rig.runs()[0].id)]


@PREFIXES
def test_connect_reads_the_environment_and_a_log_is_fetched_without_the_token(served, prefix):
    rig = served(prefix)
    rig.schedule(HOURLY, script=Outcome("failure", duration=0, log="Database Error"))
    github = connect(replace(rig.config, env={"GITHUB_TOKEN": " ghp_x\n", "GITHUB_API_URL": f"{rig.url}/"}))

    [job] = github.jobs(REPO, dispatch(github).run_id)

    assert b"Database Error" in b"".join(github.log(REPO, job.id))


@pytest.mark.parametrize("url", ["127.0.0.1/api/v3", "http://127.0.0.1:api/v3", "http://[::1"])
def test_a_malformed_api_url_is_explained(rig, url):
    with pytest.raises(UserError, match="https://HOST/api/v3"):
        connect(replace(rig.config, env={"GITHUB_API_URL": url}))


def test_a_missing_ca_bundle_is_explained(rig, tmp_path):
    settings = GitHubSettings(ca_bundle=tmp_path / "absent.pem")

    with pytest.raises(UserError, match=r"absent\.pem, which does not exist"):
        connect(replace(rig.config, github=settings, env={"GITHUB_API_URL": rig.url}))
