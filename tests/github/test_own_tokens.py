"""A repo or an owner with a token of its own has its own limit, pace and incidents."""

from collections import Counter

import pytest

from fsc_orchestration.config import load_config
from fsc_orchestration.errors import UserError
from fsc_orchestration.github.client import connect_if_possible
from fsc_orchestration.ledger.model import State
from fsc_orchestration.testing.github import Fault, Outcome
from tests.health.watched import WatchedRig

ACME, SPECIAL, GLOBEX = REPOS = "acme/models", "acme/special", "globex/models"
TOKENS = {"Acme": "ACME_GH", "acme/Special": "SPECIAL_GH"}
ENV = {"ACME_GH": "ghp_acme", "SPECIAL_GH": "ghp_special"}
MINUTELY = "ingest,* * * * *"
REJECTED = "GitHub does not accept our credentials"


@pytest.fixture
def rig(tmp_path, hook):
    with WatchedRig(tmp_path, env={**ENV, "FSC_ALERT_URLS": hook.url}, tokens=TOKENS) as rig:
        rig.stand_in.users = {"ghp_acme": "acme-bot", "ghp_special": "special-bot"}
        for repo in REPOS:
            rig.schedule(MINUTELY, repo=repo)
        yield rig


def test_a_repos_token_outranks_its_owners_which_outranks_the_default(rig):
    rig.run_until("10:00:05")

    actors = {run.repo: run.actor for run in rig.runs()}
    assert actors == {ACME: "acme-bot", SPECIAL: "special-bot", GLOBEX: "scheduler"}


def test_each_finds_its_own_run_after_an_unclear_reply(rig):
    for repo in REPOS:
        rig.schedule("ingest,0 10 * * *", repo=repo)
        rig.stand_in.inject(Fault.ERROR_AFTER, repo=repo)
    rig.run_until("10:05", every=15)

    assert (rig.states(), len(rig.runs())) == ([State.SUCCEEDED] * 3, 3)


@pytest.mark.parametrize(("special", "sent"), [("SPECIAL_GH", 160), ("ACME_GH", 80)])
def test_the_pace_is_each_tokens(tmp_path, special, sent):
    with WatchedRig(tmp_path, env=ENV, tokens={**TOKENS, "acme/Special": special}) as rig:
        for repo in (ACME, SPECIAL):
            rig.schedule(*(f"job{n},0 * * * *" for n in range(81)), repo=repo)
        rig.run_until("10:00:00")

        assert len(rig.runs()) == sent


@pytest.mark.parametrize(("repo", "name"), [(ACME, "acme"), (SPECIAL, "acme/special"), (GLOBEX, "globex")])
def test_one_tokens_limit_stops_no_other(rig, hook, repo, name):
    rig.stand_in.inject(Fault.LIMIT_403, repo=repo, seconds=3000)
    rig.run_until("10:07:30", every=30)

    assert Counter(run.repo for run in rig.runs()) == {other: 8 for other in REPOS if other != repo}
    assert hook.titles == [f"GitHub's rate limit is used up for {name}"]


@pytest.mark.parametrize(
    ("token", "name", "variable", "other"),
    [("ghp_special", "acme/special", "SPECIAL_GH", ACME), ("ghp_rig", "globex", "GITHUB_TOKEN", SPECIAL)],
)
def test_a_revoked_token_is_named_and_hides_no_other_repos_trouble(rig, hook, token, name, variable, other):
    rig.schedule("hangs,4 10 * * *,2m", repo=other, columns="timeout", script=Outcome(duration=9000))
    rig.schedule("hangs,4 10 * * *,2m", f"{MINUTELY},", repo=other, columns="timeout")
    rig.stand_in.revoked.add(token)
    rig.run_until("10:10", every=30)

    assert hook.titles == [f"{REJECTED} for {name}", f"{other}/hangs is past its timeout"]
    assert f"Replace {variable}" in hook.bodies[0]


def test_an_outage_is_one_incident_for_all_tokens(rig, hook):
    rig.run_until("10:00:30", every=30)
    rig.transport.connected = False
    rig.run_until("10:08", every=30)

    assert hook.titles == ["GitHub is not answering"]


def test_an_unset_token_is_not_replaced_by_the_default(rig, hook):
    rig.configure(env={"SPECIAL_GH": ""})
    rig.run_until("10:03:30", every=30)

    assert {run.repo for run in rig.runs()} == {ACME, GLOBEX}
    assert hook.titles == [f"{REJECTED} for acme/special"]
    assert "SPECIAL_GH, which is not set" in hook.bodies[0]
    assert connect_if_possible(rig.config) is None  # A command then leaves the sending to the scheduler.


@pytest.mark.parametrize(
    ("entry", "message"),
    [('acme = "ghp_pasted_by_mistake"', "the name of a variable"), ('acne = "ACME_GH"', 'has "acne"')],
)
def test_a_mistake_in_the_table_is_an_error_that_quotes_no_token(tmp_path, entry, message):
    (tmp_path / "fsc.toml").write_text(f'[[repo]]\nname = "{ACME}"\n[github.tokens]\n{entry}')

    with pytest.raises(UserError, match=message) as error:
        load_config(tmp_path / "fsc.toml", {})
    assert "ghp_" not in str(error.value)
