import json

import pytest

from fsc_orchestration.testing.github import FakeGitHub, serve
from fsc_orchestration.times import utc_now
from tests.audit.planting import Past, on_cron
from tests.schedules.repos import fsc

TOKEN = "ghp_reads_only"


@pytest.fixture(scope="module")
def github():
    past = Past(FakeGitHub(), utc_now())
    hour = (past.now.hour + 12) % 24
    past.cron("acme/models/load", f"0 {hour} * * *", delay=lambda n: None if n in (9, 19) else 600)
    past.commit("acme/prices/old", on_cron("0 1 * * *"), state="disabled_inactivity")
    past.commit("globex/models/load", on_cron("0 1 * * *"))
    past.settle()
    past.github.read_only.add(TOKEN)
    past.github.saml_required.add("globex")
    return past.github


@pytest.fixture
def audit(github, tmp_path):
    with serve(github) as url:
        yield lambda *arguments, token=TOKEN: fsc(
            tmp_path, "audit", *arguments, GITHUB_API_URL=url, GITHUB_TOKEN=token
        )


def test_a_newcomer_gets_the_figures_and_nothing_is_changed(audit, github, tmp_path):
    result = audit("acme")

    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert lines[1:3] == [
        "acme/prices/old.yml ? ? 0 - - - disabled by GitHub",
        "acme/models/load.yml 30 2 0 10m 10m 10m",
    ]
    assert "Never ran: at least 2 of 30 slots" in lines
    assert (result.returncode, "Reading workflows: 2 of 2" in result.stderr) == (0, True)
    assert ({seen.method for seen in github.requests}, list(tmp_path.iterdir())) == ({"GET"}, [])


def test_the_html_file_has_the_figures_and_what_was_not_read(audit, tmp_path):
    result = audit("acme", "globex/models", "--out", "audit.html")
    page = (tmp_path / "audit.html").read_text()

    assert "<b>2</b><small>of 30 slots" in page
    assert (result.returncode, "<td>globex/models</td>" in page, "<img" in page) == (1, True, True)


def test_one_repo_for_fewer_days_as_json(audit):
    result = json.loads(audit("https://git.example/acme/models.git", "--days", "7", "--json").stdout)

    assert [(own["slots"], own["lateness"]["median_seconds"]) for own in result["workflows"]] == [(7, 600)]


def test_a_repo_that_cannot_be_read_is_named_and_fails_the_command(audit):
    result = audit("acme/models", "globex/models", "acme/absent")

    assert result.returncode == 1
    assert "1 workflow on GitHub's cron in 1 repo" in result.stdout
    assert "not counted: globex/models. GitHub answered 403" in result.stdout
    assert "Configure SSO" in result.stdout
    assert "not counted: acme/absent. GitHub answered 404" in result.stdout


@pytest.mark.parametrize(
    ("name", "token", "words"),
    [
        ("acme", "", "Set GITHUB_TOKEN"),
        ("nobody", TOKEN, "Check the name"),
        ("acme/../x", TOKEN, "Name an owner"),
    ],
)
def test_a_mistake_gets_a_plain_message(audit, name, token, words):
    result = audit(name, token=token)

    assert (result.returncode, words in result.stderr) == (1, True)
