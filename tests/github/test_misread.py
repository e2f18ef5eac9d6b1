"""Answers of GitHub's that are easy to take for something else."""

import math
import socket
from dataclasses import replace
from datetime import timedelta
from threading import Thread

import pytest

from fsc_orchestration.config import Repo
from fsc_orchestration.dbt.results.diagnosis import Diagnoser
from fsc_orchestration.dispatch.csv_sync import reload
from fsc_orchestration.github.client import connect
from fsc_orchestration.github.model import Deferred, Reply, Unknown
from fsc_orchestration.github.remote_csv import RemoteReader
from fsc_orchestration.github.session import PyGithubTransport
from fsc_orchestration.health.metrics import read_gauges
from fsc_orchestration.health.model import Condition
from fsc_orchestration.ledger.model import State
from fsc_orchestration.runs.manual import ask_to_cancel
from fsc_orchestration.testing.github import BILLING_STOP, Fault, Outcome, serve
from fsc_orchestration.times import utc_now
from tests.health.watched import WatchedRig
from tests.simulation.rig import REPO

DAILY = "ingest,0 10 * * *"
NOT_STARTING = "GitHub is not starting jobs"


@pytest.fixture
def rig(tmp_path, hook):
    """Watched, over a socket, and with the real diagnoser."""
    with WatchedRig(tmp_path, env={"FSC_ALERT_URLS": hook.url}) as rig, serve(rig.stand_in) as rig.url:
        rig.transport, rig.diagnosis = PyGithubTransport(rig.url, rig.config.github), None
        rig.restart()
        rig.after_tick.append(Diagnoser(rig.ledger, rig.config, rig.scheduler.github).run)
        yield rig


def test_a_cancelled_sibling_without_a_log_leaves_the_diagnosis_whole(rig):
    rig.schedule(DAILY, script=Outcome("failure", log="##[error]No space left", cancelled_sibling=True))
    rig.run_until("10:00:20")

    diagnosis = rig.slots()[0].diagnosis
    assert (diagnosis.job, diagnosis.error) == ("run_dbt_jobs", "No space left")


def test_a_dispatch_to_a_repo_without_actions_says_where_to_switch_them_on(rig):
    rig.schedule(DAILY)
    rig.stand_in.repos_by_name[REPO].actions_enabled = False
    rig.run_until("10:00:05")

    assert rig.states() == [State.REFUSED]
    assert "Settings > Actions" in rig.slots()[0].reason


@pytest.mark.parametrize(
    ("may_read_checks", "words"), [(True, "account payments have failed"), (False, "read access to Checks")]
)
def test_a_billing_stop_is_explained_and_is_one_incident(rig, hook, may_read_checks, words):
    rig.stand_in.may_read_checks = may_read_checks
    rig.schedule(*(f"job{n},{n}-59/3 * * * *" for n in range(3)), "weekly,0 10 * * 1", script=BILLING_STOP)
    rig.schedule("self_hosted,* * * * *", repo="acme/other")
    rig.run_until("10:05:30", every=15)
    weekly = rig.slots("weekly")[0]

    assert hook.titles == [NOT_STARTING]
    assert words in hook.bodies[0]
    assert ("never started" in weekly.reason, weekly.duration) == (True, None)

    for n in range(3):
        rig.workflow(f"job{n}").script = Outcome()
    rig.run_until("10:45", every=30)

    assert hook.titles == [NOT_STARTING, f"Resolved: {NOT_STARTING}"]
    assert rig.condition("weekly") is Condition.FAILED


def test_a_job_that_never_started_for_its_own_reason_is_its_own_incident_even_when_muted(rig, hook):
    why = 'Branch "main" is not allowed to deploy to prod due to environment protection rules.'
    rig.schedule(DAILY, script=Outcome("failure", never_starts=why))
    rig.configure(repos=(Repo(name=REPO, path=rig.folder / REPO, mute_failures=True),))
    rig.run_until("10:00:45")

    assert hook.titles == ["acme/models/ingest failed"]
    assert why in hook.bodies[0]


@pytest.mark.parametrize(
    ("barrier", "advice"), [("saml_required", "Configure SSO"), ("address_not_allowed", "to the allow list")]
)
@pytest.mark.parametrize("has_slots_due", [False, True], ids=["seen by reading", "seen by dispatching too"])
def test_an_owner_that_shuts_us_out_is_one_incident_and_loses_no_run(
    rig, hook, barrier, advice, has_slots_due
):
    later = [f"job{n},{n + 1} 10 * * *," for n in range(3 * has_slots_due)]
    rig.schedule(
        *later, "a,0 10 * * *,9m", "b,0 10 * * *,9m", columns="timeout", script=Outcome(duration=300)
    )
    rig.run_until("10:00:30", every=15)
    getattr(rig.stand_in, barrier).add("acme")
    counted = rig.stand_in.counted_requests
    rig.run_until("10:10")
    assert rig.stand_in.counted_requests - counted < 20
    rig.run_until("16:30", every=900)

    assert [(slot.state, slot.unseen_since) for slot in rig.slots("a")] == [(State.RUNNING, None)]
    assert [title for title in hook.titles if "Still open" not in title] == ["GitHub denies us access"]
    assert advice in hook.bodies[0]
    assert "write access" not in "".join(hook.bodies) + "".join(slot.reason for slot in rig.slots())

    getattr(rig.stand_in, barrier).clear()
    rig.run_until("16:40", every=60)
    assert rig.states("a") == [State.SUCCEEDED]
    assert (hook.titles[-1], rig.open_incidents()) == ("Resolved: GitHub denies us access", [])


def test_a_repo_whose_runs_we_may_not_read_is_one_incident_and_hides_no_other_repos_trouble(rig, hook):
    for repo in (REPO, "acme/other"):
        rig.schedule(f"{DAILY},5m", repo=repo, columns="timeout", script=Outcome(duration=math.inf))
    rig.run_until("10:00:30", every=15)
    github = rig.transport

    def forbidding(method, path, *rest):
        return Reply(403, {}, "") if REPO in path else github(method, path, *rest)

    rig.transport = forbidding
    rig.restart()
    rig.run_until("10:15", every=30)

    assert hook.titles == ["acme/other/ingest is past its timeout", "GitHub does not let us read runs"]
    assert rig.slots("ingest")[0].unseen_since is None


def test_a_csv_behind_single_sign_on_is_part_of_the_same_incident(rig, hook):
    rig.schedule("weekly,0 0 * * 0")
    rig.run_until("09:59:30", every=15)
    rig.stand_in.saml_required.add("acme")
    remote = replace(rig.config, repos=(Repo(name=REPO),))
    reload(rig.ledger, remote, RemoteReader(remote, rig.scheduler.github).read(), rig.clock)
    rig.run_until("10:08", every=30)

    assert hook.titles == ["GitHub denies us access"]


@pytest.fixture
def proxy(monkeypatch):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{listener.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        yield listener


@pytest.mark.parametrize(
    ("scheme", "says", "expected"),
    [
        pytest.param("https", None, Deferred, id="it is down"),
        pytest.param("http", None, Deferred, id="it is down, without TLS"),
        pytest.param("https", b"HTTP/1.1 407 Sign in\r\n\r\n", Deferred, id="it refuses the tunnel"),
        pytest.param("http", b"", Unknown, id="it takes the request and hangs up"),
    ],
)
def test_a_proxy_that_passes_nothing_on_means_not_sent(rig, proxy, scheme, says, expected):
    def answer():
        with proxy.accept()[0] as connection:
            connection.recv(65_536)
            connection.sendall(says)

    if says is not None:
        proxy.listen()
        Thread(target=answer, daemon=True).start()
    env = {"GITHUB_TOKEN": "ghp_rig", "GITHUB_API_URL": rig.url.replace("http", scheme)}
    github, by = connect(replace(rig.config, env=env)), utc_now() + timedelta(minutes=1)

    assert type(github.dispatch(REPO, "ingest", file=None, ref="main", inputs={}, by=by)) is expected


@pytest.mark.parametrize("every", [20, 1200], ids=["seen running", "seen only when it has ended"])
def test_the_wait_for_a_runner_is_start_lag_and_not_run_time(rig, hook, every):
    script = Outcome(queued=240, duration=200, cancelled_sibling=True)
    rig.schedule(f"{DAILY},5m", columns="timeout", script=script)
    rig.run_until("10:00:05")
    rig.run_until("10:20", every=every)

    with rig.ledger.read() as db:
        [lag] = [each for each in read_gauges(db, rig.clock()) if each.name == "fsc_start_lag_seconds"]
    assert {sample.value for sample in lag.samples} == {240}
    assert rig.slots()[0].duration == timedelta(seconds=200)
    assert hook.titles == []


def test_a_retry_is_timed_from_its_own_runner(rig):
    def script(run, attempt):
        return Outcome("failure") if attempt == 1 else Outcome(queued=100, duration=50)

    rig.schedule(f"{DAILY},1", columns="retries", script=script)
    rig.run_until("10:05", every=10)

    assert (rig.slots()[0].attempt, rig.slots()[0].duration) == (2, timedelta(seconds=50))


def test_a_run_whose_jobs_cannot_be_read_is_still_followed_and_claims_no_duration(rig):
    rig.schedule(DAILY, script=Outcome(queued=240))
    rig.run_until("10:00:05")
    rig.stand_in.inject(Fault.SLOW, on="read", seconds=0)
    rig.stand_in.inject(Fault.ERROR_BEFORE, on="read")
    rig.run_until("10:04:30", every=600)

    assert [(slot.state, slot.duration) for slot in rig.slots()] == [(State.SUCCEEDED, None)]


def test_a_run_that_cannot_be_cancelled_yet_is_cancelled_as_soon_as_it_can_be(rig):
    rig.schedule(DAILY, script=Outcome(queued=20, duration=60, not_queued=20))
    rig.run_until("10:00:05")
    ask_to_cancel(rig.ledger, [rig.slots()[0].id], by="tester")
    rig.run_until("10:00:15")
    assert "not been queued yet" in rig.slots()[0].reason

    rig.run_until("10:00:35")
    assert rig.states() == [State.CANCELLED]


def test_a_run_that_github_never_queues_is_said_to_be_beyond_cancelling(rig):
    rig.schedule(DAILY, script=Outcome(queued=math.inf, not_queued=math.inf))
    rig.run_until("10:00:05")
    ask_to_cancel(rig.ledger, [rig.slots()[0].id], by="tester")
    rig.run_until("10:05", every=10)

    assert rig.states() == [State.QUEUED]
    assert "could not be cancelled" in rig.slots()[0].reason
