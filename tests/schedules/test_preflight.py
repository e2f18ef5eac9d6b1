"""`fsc check` with GitHub: real PyGithub, and the stand-in on loopback."""

from datetime import timedelta

import pytest

from fsc_orchestration.config import Config
from fsc_orchestration.github.client import connect
from fsc_orchestration.github.lint import check_on_github
from fsc_orchestration.testing.github import FakeGitHub, Fault, Outcome, serve
from fsc_orchestration.times import utc_now
from tests.schedules.repos import HEADER, REPO, SEED, fsc, planned, read, write

TOKEN = "ghp_not_to_be_printed"


@pytest.fixture
def github():
    stand_in = FakeGitHub()
    stand_in.add_repo(REPO.name, refs=["v2"])
    stand_in.add_workflow(REPO.name, "load.yml")
    with serve(stand_in) as url:
        stand_in.env = {"GITHUB_API_URL": url, "GITHUB_TOKEN": TOKEN}
        yield stand_in


@pytest.fixture
def ask(github, tmp_path):
    def ask(row="load,*/10 * * * *,"):
        client = connect(Config(tmp_path / "fsc.toml", tmp_path, env=github.env))
        reading = read(tmp_path, f"workflow_name,workflow_schedule,ref\n{row}")
        return [str(problem) for problem in check_on_github(client, REPO, reading, utc_now())]

    return ask


def test_a_sound_repo_passes_and_no_run_is_started(github, ask):
    assert ask("load,0 * * * *,v2") == []
    assert github.runs() == []


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        pytest.param(lambda github: github.read_only.add(TOKEN), "write access to Actions", id="read only"),
        pytest.param(lambda github: github.revoked.add(TOKEN), "Check GITHUB_TOKEN", id="revoked"),
        pytest.param(lambda github: github.saml_required.add("acme"), "Configure SSO", id="SAML"),
        pytest.param(
            lambda github: github.address_not_allowed.add("acme"), "to the allow list", id="address"
        ),
        pytest.param(
            lambda github: setattr(github.repos_by_name[REPO.name], "actions_enabled", False),
            "Settings > Actions",
            id="Actions switched off",
        ),
        pytest.param(lambda github: github.repos_by_name.clear(), "may see it", id="hidden repo"),
        pytest.param(lambda github: github.inject(Fault.ERROR_BEFORE), "not known whether", id="outage"),
        pytest.param(
            lambda github: github.add_workflow(REPO.name, "load.yml", state="disabled_inactivity"),
            "disabled on GitHub",
            id="disabled",
        ),
    ],
)
def test_what_would_refuse_every_slot_is_an_error(github, ask, spoil, words):
    spoil(github)

    [problem] = ask()

    assert words in problem
    assert "warning" not in problem
    assert TOKEN not in problem


def test_an_unknown_ref_and_an_unmerged_file(ask):
    ref, unmerged = ask("load,0 * * * *,v3\nnew,0 * * * *,")

    assert ':2: GitHub has no branch or tag "v3"' in ref
    assert ":3: warning:" in unmerged


@pytest.mark.parametrize(("seconds", "warnings"), [(600, 0), (601, 1)])
def test_a_workflow_that_outlasts_its_interval(github, ask, seconds, warnings):
    github.add_workflow(REPO.name, "load.yml", script=Outcome(duration=seconds))
    github.start_run(REPO.name, "load.yml")
    github.clock = lambda: utc_now() + timedelta(hours=1)

    assert ["can be 10m apart" in problem for problem in ask()] == [True] * warnings


def test_a_repo_without_a_path_is_read_from_github(github, tmp_path):
    github.put_file(REPO.name, SEED, HEADER + "load,0 0 * * *\nlod,0 1 * * *")
    github.read_only.add(TOKEN)
    write(tmp_path / "fsc.toml", f'[[repo]]\nname = "{REPO.name}"\n[[repo]]\nname = "acme/absent"')

    result = fsc(tmp_path, "check", "--github", **github.env)

    assert f'acme/models/{SEED}:3: There is no "lod.yml"' in result.stdout
    assert "may not start workflows" in result.stdout
    assert f"acme/absent/{SEED}:1:" in result.stdout
    assert [slot["workflow"] for slot in planned(tmp_path, **github.env)] == ["load", "lod"]
