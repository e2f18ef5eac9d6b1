from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from fsc_orchestration.github.model import Deferred
from fsc_orchestration.ledger.model import State
from fsc_orchestration.testing.github import Fault, Outcome
from tests.simulation.rig import REPO, Rig

DAILY = "ingest,0 10 * * *"


def statuses(rig):
    return [request.status for request in rig.stand_in.requests]


def test_a_three_hour_run_outlives_app_tokens_without_one_rejection(served, app):
    rig = served(env=app)
    rig.schedule(DAILY, script=Outcome(duration=3 * 3600))
    rig.run_until("13:05", every=240)

    assert rig.states() == [State.SUCCEEDED]
    assert len(rig.stand_in.minted_tokens) == 4
    assert 401 not in statuses(rig)


def test_a_revoked_app_token_is_replaced_and_the_dispatch_made_once(served, app):
    rig = served(env=app)
    rig.schedule(DAILY)
    rig.run_until("09:59:55")
    rig.stand_in.revoked.update(rig.stand_in.minted_tokens)
    rig.run_until("10:00:20")

    assert [request.status for request in rig.dispatches()] == [401, 200]
    assert rig.states() == [State.SUCCEEDED]


def test_a_burst_mints_one_token(served, app):
    rig = served(env=app)
    rig.schedule(DAILY)

    with ThreadPoolExecutor(10) as pool:
        list(pool.map(rig.scheduler.github.ping, [REPO] * 10))

    assert len(rig.stand_in.minted_tokens) == 1


@pytest.mark.parametrize("fault", [Fault.DROP_AFTER, Fault.ERROR_BEFORE])
def test_a_mint_that_fails_means_not_sent(served, app, fault):
    rig = served(env=app)
    rig.schedule(DAILY)
    rig.stand_in.inject(fault, on="any")

    answer = rig.scheduler.github.dispatch(REPO, "ingest", file=None, ref="main", inputs={}, by=rig.clock())

    assert (type(answer), rig.dispatches()) == (Deferred, [])


def test_a_mint_that_outlasts_the_claim_sends_nothing(tmp_path, app):
    with Rig(tmp_path, env=app) as rig:
        rig.schedule(DAILY)
        rig.stand_in.inject(Fault.SLOW, on="any", times=2, seconds=12)
        by = rig.clock() + timedelta(seconds=10)

        answer = rig.scheduler.github.dispatch(REPO, "ingest", file=None, ref="main", inputs={}, by=by)

        assert (type(answer), rig.dispatches()) == (Deferred, [])


@pytest.mark.parametrize("kind", ["app", "installation token"])
def test_a_bot_adopts_its_own_run_and_not_a_persons(served, app, kind):
    rig = served(env=app if kind == "app" else {"GITHUB_TOKEN": "ghs_given"})
    rig.schedule(DAILY)
    rig.stand_in.inject(Fault.ERROR_AFTER)
    rig.clock.now = rig.at("10:00")
    rig.stand_in.start_run(REPO, "ingest.yml")
    rig.run_until("10:00:20")

    assert [slot.run_id for slot in rig.slots()] == [rig.runs()[1].id]


@pytest.mark.parametrize("form", ["one line", "file"])
def test_an_app_key_may_be_kept_on_one_line_or_in_a_file(served, app, tmp_path, form):
    key = app["GITHUB_APP_PRIVATE_KEY"]
    (tmp_path / "key.pem").write_bytes(key.replace("\n", "\r\n").encode())
    variable = {
        "one line": {"GITHUB_APP_PRIVATE_KEY": key.replace("\n", "\\n")},
        "file": {"GITHUB_APP_PRIVATE_KEY_PATH": str(tmp_path / "key.pem")},
    }[form]
    rig = served(env={"GITHUB_APP_ID": "1", **variable})
    rig.schedule(DAILY)
    rig.run_until("10:00:20")

    assert [run.actor for run in rig.runs()] == ["fsc-orchestration[bot]"]


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"GITHUB_TOKEN": ""}, "There are no GitHub credentials"),
        ({"GITHUB_TOKEN": "hunter2\nmore"}, "Copy it again"),
        ({"GITHUB_APP_ID": "1"}, "needs GITHUB_APP_PRIVATE_KEY"),
        ({"GITHUB_APP_ID": "1", "GITHUB_APP_PRIVATE_KEY": "hunter2"}, "not a PEM key"),
        ({"GITHUB_APP_ID": "1", "GITHUB_APP_PRIVATE_KEY_PATH": "hunter2"}, "cannot be read"),
    ],
)
def test_unusable_credentials_are_explained_on_the_slot_and_not_quoted(served, env, words):
    rig = served(env=env)
    rig.schedule(DAILY)
    rig.run_until("10:00:05")

    [slot] = rig.slots()
    assert (slot.state, rig.stand_in.requests) == (State.REFUSED, [])
    assert words in slot.reason
    assert "hunter2" not in slot.reason
    assert rig.scheduler.github.session.status(REPO).rejected
