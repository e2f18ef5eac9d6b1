"""The stand-in's own rules, where a lax one would let a wrong client pass."""

import json
from datetime import timedelta

import pytest

from fsc_orchestration.testing.github import FakeGitHub
from tests.simulation.parts import Clock
from tests.simulation.rig import REPO, START

ACTIONS = f"/repos/{REPO}/actions"


@pytest.fixture
def github():
    stand_in = FakeGitHub(Clock(START))
    stand_in.add_repo(REPO)
    stand_in.add_workflow(REPO, "a.yml")
    return stand_in


def ask(github, path, body=None, **headers):
    headers = {"Authorization": "Bearer t"} | {
        name.replace("_", "-"): value for name, value in headers.items()
    }
    return github.handle("GET" if body is None else "POST", path, headers, json.dumps(body).encode())


def listed(github, query=""):
    return json.loads(ask(github, f"{ACTIONS}/runs?{query}").body)


@pytest.mark.parametrize(
    ("version", "body", "status"),
    [
        ("2022-11-28", {"ref": "main"}, 204),
        ("2022-11-28", {"ref": "main", "return_run_details": True}, 200),
        ("2026-03-10", {"ref": "main"}, 200),
        ("2022-11-28", {}, 422),
    ],
)
def test_a_dispatch_names_its_run_only_as_github_would(github, version, body, status):
    reply = ask(github, f"{ACTIONS}/workflows/a.yml/dispatches", body, x_github_api_version=version)

    assert (reply.status, len(github.runs())) == (status, int(status < 300))


def test_only_an_unchanged_answer_is_free(github):
    etag = ask(github, f"{ACTIONS}/runs").headers["etag"]
    assert (ask(github, f"{ACTIONS}/runs", if_none_match=etag).status, github.counted_requests) == (304, 1)

    github.start_run(REPO, "a.yml")
    assert (ask(github, f"{ACTIONS}/runs", if_none_match=etag).status, github.counted_requests) == (200, 2)


def test_a_filtered_list_stops_at_a_thousand_runs(github):
    for _ in range(1001):
        github.start_run(REPO, "a.yml")

    assert listed(github)["total_count"] == 1001
    assert listed(github, "event=workflow_dispatch")["total_count"] == 1000
    assert len(listed(github, "per_page=500")["workflow_runs"]) == 100


def test_a_new_run_can_be_read_by_id_before_lists_show_it(github):
    github.list_lag = 10
    run_id = github.start_run(REPO, "a.yml")
    assert (ask(github, f"{ACTIONS}/runs/{run_id}").status, listed(github)["total_count"]) == (200, 0)

    github.clock.now += timedelta(seconds=10)
    assert listed(github)["total_count"] == 1


def test_an_installation_token_expires(github):
    token = json.loads(ask(github, "/app/installations/42/access_tokens", {}).body)["token"]
    github.clock.sleep(3599)
    assert ask(github, f"/repos/{REPO}", Authorization=f"Bearer {token}").status == 200

    github.clock.sleep(1)
    assert ask(github, f"/repos/{REPO}", Authorization=f"Bearer {token}").status == 401
