"""`fsc run --input`, `fsc backfill` and `fsc pause --from`, with Dagster down."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from fsc_orchestration.testing.github import Outcome, serve
from fsc_orchestration.times import utc_now
from tests.product.harness import Product, fake_github, write_repo

REPO, QUICK = "acme/models", Outcome(duration=0)


@pytest.fixture
def github():
    github = fake_github({})
    github.add_workflow(REPO, "daily.yml", script=QUICK, inputs={"day": {}})
    inputs = {"command": {"required": True}, "full": {"type": "boolean"}}
    github.add_workflow(REPO, "adhoc.yml", script=QUICK, inputs=inputs)
    return github


@pytest.fixture
def product(github, tmp_path):
    write_repo(tmp_path, "workflow_name,workflow_schedule,inputs\ndaily,0 3 * * *,day={due_date}\n")
    with serve(github) as api_url:
        yield Product(tmp_path, api_url, LOGNAME="on-call")


def test_a_workflow_without_a_row_runs_with_checked_inputs(product, github):
    refused = product.fsc("run", "adhoc", "--input", "comand=x", check=False)
    assert refused.returncode == 1
    assert 'Did you mean "command"?' in refused.stderr

    product.fsc("run", "adhoc", "--input", "command=dbt run --vars a=1", "--input", "full=True", "--wait")
    assert [run.inputs for run in github.runs()] == [{"command": "dbt run --vars a=1", "full": "true"}]
    assert [slot["state"] for slot in product.history("adhoc")] == ["succeeded"]


def test_two_shells_that_ask_for_one_backfill_run_each_slot_once(product, github):
    command = ("backfill", "daily", "--from", "2026-01-01", "--to", "2026-01-03", "--wait")
    with ThreadPoolExecutor() as shells:
        list(shells.map(lambda _: product.fsc(*command), range(2)))

    assert [run.inputs["day"] for run in github.runs()] == ["2026-01-01", "2026-01-02"]


def test_a_large_backfill_needs_a_yes_and_can_be_cancelled(product, github):
    command = ("backfill", "daily", "--from", "2026-01-01", "--to", "2026-02-01")
    assert "31 slots of acme/models/daily" in product.fsc(*command, "--yes").stderr
    assert "Cancelled 31 planned slots" in product.fsc("cancel", "daily", "--backfill").stdout

    unasked = product.fsc(*command, check=False)
    assert (unasked.returncode, github.runs()) == (1, [])


def test_a_window_shows_before_it_begins_and_a_resume_calls_it_off(product):
    product.fsc("pause", "models", "--from", f"{utc_now() + timedelta(days=1):%Y-%m-%dT%H:%M}", "--for", "2h")
    (window,) = json.loads(product.fsc("status", "--json", check=False).stdout)["planned_pauses"]

    assert window["made_by"] == "on-call"
    assert "Called off for acme/models/daily" in product.fsc("resume", "models").stdout
