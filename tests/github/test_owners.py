"""An App has a budget for each owner, and one owner's trouble is not another's."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pytest

from fsc_orchestration.config import Repo
from fsc_orchestration.github.rate_limit import DEFAULT_CREDENTIAL, ApiStatus, save_api_status
from fsc_orchestration.github.remote_csv import RemoteReader
from fsc_orchestration.health.metrics import read_gauges
from fsc_orchestration.ledger.model import State
from fsc_orchestration.testing.github import Fault, Outcome
from tests.health.watched import WatchedRig

ACME, GLOBEX = "acme/models", "globex/models"
MINUTELY = "ingest,* * * * *"


@pytest.fixture
def rig(tmp_path, app, hook):
    with WatchedRig(tmp_path, env={**app, "FSC_ALERT_URLS": hook.url}) as rig:
        yield rig


def spend_the_budget(rig):
    rig.stand_in.installation_limits["acme"] = 2


def meet_a_secondary_limit(rig):
    rig.stand_in.inject(Fault.LIMIT_403, repo=ACME, seconds=3000)


@pytest.mark.parametrize("limit", [spend_the_budget, meet_a_secondary_limit])
def test_one_owners_limit_stops_no_other_and_outlasts_a_restart(served, app, limit):
    rig = served(env=app)
    for repo in (ACME, GLOBEX):
        rig.schedule(MINUTELY, repo=repo)
    limit(rig)
    rig.run_until("10:01:30", every=15)
    rig.restart()
    seen = len(rig.stand_in.requests)
    rig.run_until("10:03:30", every=15)

    assert [(slot.state, slot.lag) for slot in rig.slots("ingest", GLOBEX)] == [
        (State.SUCCEEDED, timedelta(0))
    ] * 4
    assert [request for request in rig.stand_in.requests[seen:] if "acme" in request.path] == []


def test_a_token_has_one_limit_for_all_its_owners(served):
    rig = served()
    for repo in (ACME, GLOBEX):
        rig.schedule(MINUTELY, repo=repo)
    meet_a_secondary_limit(rig)
    rig.run_until("10:02", every=30)

    assert rig.runs() == []


def test_each_owner_has_its_own_pace(rig):
    for repo in (ACME, GLOBEX):
        rig.schedule(*(f"job{n},0 * * * *" for n in range(90)), repo=repo)
    rig.run_until("10:00:05")

    assert Counter(run.repo for run in rig.runs()) == {ACME: 80, GLOBEX: 80}


def test_one_owners_limit_does_not_stop_anothers_csv_being_read(rig):
    for repo in (ACME, GLOBEX):
        rig.schedule(MINUTELY, repo=repo)
    meet_a_secondary_limit(rig)
    rig.run_until("10:00:05")
    remote = replace(rig.config, repos=(Repo(name=ACME), Repo(name=GLOBEX)))

    assert list(RemoteReader(remote, rig.scheduler.github).read()) == [GLOBEX]


def fail_everything(rig):
    rig.stand_in.inject(Fault.UNAVAILABLE, repo=ACME, on="any", times=None)


def fail_dispatches(rig):
    rig.stand_in.inject(Fault.ERROR_BEFORE, repo=ACME, times=None)


@pytest.mark.parametrize(
    ("trouble", "title"),
    [
        (spend_the_budget, "GitHub's rate limit is used up for acme"),
        (meet_a_secondary_limit, "GitHub's rate limit is used up for acme"),
        (fail_everything, "GitHub is not answering for acme"),
        (fail_dispatches, "GitHub is not answering for acme"),
    ],
)
def test_an_incident_names_its_owner_and_hides_no_other_owners_trouble(rig, hook, trouble, title):
    rig.schedule(*(f"job{n},* * * * *" for n in range(3)), repo=ACME)
    rig.schedule("hangs,8 10 * * *,2m", repo=GLOBEX, columns="timeout", script=Outcome(duration=9000))
    rig.schedule("hangs,8 10 * * *,2m", f"{MINUTELY},", repo=GLOBEX, columns="timeout")
    rig.run_until("09:59:45", every=15)
    trouble(rig)
    rig.run_until("10:20", every=15)

    assert hook.titles == [title, "globex/models/hangs is past its timeout"]


@pytest.mark.parametrize(
    ("trouble", "title"),
    [("outage", "GitHub is not answering"), ("revoked key", "GitHub does not accept our credentials")],
)
def test_what_strikes_every_owner_is_one_incident(rig, hook, trouble, title):
    rig.schedule(MINUTELY, repo=ACME)
    rig.schedule("weekly,0 0 * * 0", repo=GLOBEX)
    rig.run_until("10:00:30", every=30)
    rig.transport.connected = trouble != "outage"
    rig.stand_in.app_key_revoked = trouble == "revoked key"
    rig.stand_in.revoked.update(rig.stand_in.minted_tokens)
    rig.run_until("10:16", every=30)
    rig.transport.connected, rig.stand_in.app_key_revoked = True, False
    rig.run_until("10:30", every=30)

    assert hook.titles == [title, f"Resolved: {title}"]


def test_the_failure_of_a_credential_that_is_no_longer_used_is_forgotten(rig):
    rig.schedule(MINUTELY, repo=ACME)
    rig.run_until("10:00:30", every=30)
    rig.transport.connected = False
    rig.run_until("10:04", every=30)
    rig.transport.connected = True
    rig.configure(env={"GITHUB_APP_ID": ""})
    rig.run_until("10:20", every=30)

    assert rig.report().healthy


def test_metrics_give_each_installations_budget(rig):
    for repo in (ACME, GLOBEX):
        rig.schedule(MINUTELY, repo=repo)
    rig.stand_in.installation_limits["globex"] = 12_500
    rig.run_until("10:00:30")

    with rig.ledger.read() as db:
        [limits] = [each for each in read_gauges(db, rig.clock()) if each.name == "fsc_github_budget_limit"]
    by_credential = {sample.labels.get("credential"): sample.value for sample in limits.samples}
    assert (by_credential["acme/*"], by_credential["globex/*"]) == (5000, 12_500)


def test_a_limit_on_the_app_itself_binds_every_installation(rig):
    for repo in (ACME, GLOBEX):
        rig.schedule("ingest,0 10 * * *", repo=repo)
    with rig.ledger.write() as db:
        save_api_status(
            db, DEFAULT_CREDENTIAL, ApiStatus(heard_at=rig.clock(), blocked_until=rig.at("10:03"))
        )
    rig.run_until("10:02:45", every=15)
    assert rig.stand_in.requests == []

    rig.run_until("10:04:30", every=15)
    assert rig.states() == [State.SUCCEEDED] * 2
