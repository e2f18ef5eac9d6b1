"""Runs on the loopback GitHub, from their logs to Dagster's event log and to a diagnosis."""

from datetime import timedelta

import dagster as dg
import pytest
from msgspec.structs import replace

from fsc_orchestration.config import load_config
from fsc_orchestration.dbt.results.collector import LogRecorder
from fsc_orchestration.dbt.results.diagnosis import diagnose
from fsc_orchestration.defs import resources
from fsc_orchestration.defs.dbt.results import fsc_dbt_github_runs
from fsc_orchestration.github.rate_limit import DEFAULT_CREDENTIAL, ApiStatus
from fsc_orchestration.ledger import node_results, slots, transitions
from fsc_orchestration.ledger.model import Diagnosis, Request, Slot, State
from fsc_orchestration.testing.github import FakeGitHub, Fault, Outcome, serve
from fsc_orchestration.times import utc_now
from tests.dbt.logs import FAILING, MANIFESTS, PASSING
from tests.dbt.manifests import fleet


@pytest.fixture
def github(tmp_path, serve_config):
    stand_in = FakeGitHub()
    stand_in.add_repo("acme/shop")
    with serve(stand_in) as url:
        env = {"GITHUB_API_URL": url, "GITHUB_TOKEN": "test-token", "DB_PASSWORD": "correct-horse-battery"}
        serve_config(fleet(tmp_path, env=env, **MANIFESTS))
        yield stand_in


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as opened:
        yield opened


def finished(github, log, conclusion="success", ago=timedelta(0), repo="acme/shop"):
    github.add_workflow(repo, "core.yml", script=Outcome(conclusion, duration=0, log=log))
    run_id, at = github.start_run(repo, "core.yml"), utc_now() - ago
    state = State.SUCCEEDED if conclusion == "success" else State.FAILED
    slot = Slot(repo=repo, workflow="core", due_at=at, ended_at=at, state=state, run_id=run_id)
    with resources.ledger().write() as db:
        slots.add(db, [replace(slot, run_url=f"https://example.com/runs/{run_id}")])
        return slots.at(db, slot.key, at)[0]


def tick(instance):
    fsc_dbt_github_runs(dg.build_sensor_context(instance))


def materializations(instance, place):
    found = instance.fetch_materializations(dg.AssetKey(place.split(".")), limit=10)
    return [record.asset_materialization for record in found.records]


def observations(instance, place):
    found = instance.fetch_observations(dg.AssetKey(place.split(".")), limit=10)
    return [record.asset_observation.description for record in found.records]


def test_a_run_materializes_its_models_once_for_two_requests(github, instance):
    slot = finished(github, PASSING)

    tick(instance)
    with resources.ledger().write() as db:
        transitions.mark_duplicated(db, slot, "https://example.com/other")
    tick(instance)

    [event] = materializations(instance, "shop.silver.orders")
    assert (event.metadata["run"].value, event.metadata["seconds"].value) == (slot.run_url, 1.5)
    assert event.metadata["workflow"].value == dg.AssetKey(["github", "acme", "shop", "core"])
    assert len(instance.get_asset_keys()) == 3
    assert len([request for request in github.requests if request.path.startswith("/repos/")]) == 2


def test_a_failed_run_records_only_what_its_log_shows(github, instance):
    finished(github, FAILING, "failure")

    tick(instance)

    assert [
        key.to_user_string()
        for key in instance.get_asset_keys()
        if instance.get_latest_materialization_event(key)
    ] == ["shop/core/lone"]
    assert observations(instance, "shop.core.lone") == ["Test unique_lone_id failed."]
    assert observations(instance, "shop.silver.orders") == ["dbt failed to build it."]
    assert observations(instance, "shop.core.orders") == ["dbt skipped it."]


def saved_results():
    with resources.ledger().read() as db:
        return {result.name: result for result in node_results.read(db)}


def test_the_ledger_has_each_nodes_latest_result_and_when_it_was_last_built(github, instance):
    finished(github, PASSING)
    tick(instance)
    built_at = saved_results()["shop.silver.orders"].finished_at
    failing = finished(github, FAILING, "failure")
    tick(instance)

    saved = saved_results()
    assert {name: result.status for name, result in saved.items()} == {
        "shop.bronze.prices": "built",
        "shop.core.lone": "built",
        "unique_lone_id": "failed",
        "shop.silver.orders": "failed",
        "shop.core.orders": "skipped",
    }
    orders = saved["shop.silver.orders"]
    assert (orders.last_built_at, orders.workflow, orders.run_url) == (built_at, "core", failing.run_url)

    finished(github, "04:05:50  1 of 1 PASS unique_lone_id .. [PASS in 0.10s]")
    tick(instance)
    assert saved_results()["unique_lone_id"].status == "passed"


def test_a_run_that_ends_last_does_not_hide_a_failure_that_came_after_its_build(github, instance):
    # Its log is stamped now, but its slot ends five minutes later.
    finished(github, PASSING, ago=-timedelta(minutes=5))
    finished(github, FAILING, "failure")

    tick(instance)

    assert saved_results()["shop.silver.orders"].status == "failed"


def test_a_log_waits_out_an_outage_and_a_deleted_run_holds_nothing_up(github, instance):
    github.delete_run(finished(github, PASSING).run_id)
    finished(github, PASSING)
    github.inject(Fault.ERROR_BEFORE, on="read", times=None)

    tick(instance)
    assert materializations(instance, "shop.core.orders") == []
    github.clear_faults()
    tick(instance)
    assert len(materializations(instance, "shop.core.orders")) == 1


@pytest.mark.parametrize(("remaining", "expected"), [(2499, 0), (2500, 1)])
def test_logs_wait_while_half_the_budget_is_spent(github, instance, remaining, expected):
    finished(github, PASSING)
    session, now = resources.github().session, utc_now()
    status = ApiStatus(heard_at=now, remaining=remaining, limit=5000, resets_at=now + timedelta(hours=1))
    session.learn({DEFAULT_CREDENTIAL: status})

    tick(instance)

    assert len(materializations(instance, "shop.core.orders")) == expected


def test_of_a_backlog_only_the_latest_run_is_read(github, instance):
    *_, latest = (finished(github, PASSING, ago=timedelta(hours=hours)) for hours in (5, 4, 3))

    tick(instance)

    assert [each.metadata["run"].value for each in materializations(instance, "shop.core.orders")] == [
        latest.run_url
    ]


def test_a_diagnosis_names_the_error_the_stale_models_and_their_readers(github):
    slot = finished(github, FAILING, "failure")

    assert diagnose(resources.config(), resources.github(), slot) == Diagnosis(
        job="run_dbt_jobs",
        step="Run dbt",
        error="Database Error in model silver__orders (models/silver__orders.sql)\n"
        "002003 (42S02): https://***@example.com refused ***",
        failed=("unique_lone_id", "shop.silver.orders"),
        stale=("shop.core.orders",),
        readers=("acme/reader",),
    )


def test_a_run_that_never_reached_dbt_leaves_its_usual_models_stale(github, instance):
    finished(github, PASSING)
    tick(instance)
    slot = finished(github, "pip: no space left\n##[error]Process completed with exit code 1.", "failure")

    found = diagnose(resources.config(), resources.github(), slot)
    with_other_inputs = replace(slot, request=Request(inputs={"models": "lone"}))

    assert found.error == "Process completed with exit code 1."
    assert found.stale == ("shop.bronze.prices", "shop.core.orders", "shop.silver.orders")
    assert found.readers == ("acme/reader",)
    assert diagnose(resources.config(), resources.github(), with_other_inputs).stale == ()


def test_without_github_a_diagnosis_claims_nothing(github, instance):
    finished(github, PASSING)
    tick(instance)
    slot = finished(github, FAILING, "failure")
    github.inject(Fault.ERROR_BEFORE, on="read", times=None)

    assert diagnose(resources.config(), resources.github(), slot) == Diagnosis()


def test_one_owners_spent_budget_holds_only_its_own_logs(tmp_path, serve_config, app):
    github, read = FakeGitHub(), []
    file = fleet(tmp_path, **MANIFESTS).file
    file.write_text(file.read_text().replace("acme/reader", "globex/reader"))
    with serve(github) as url:
        serve_config(load_config(file, {"GITHUB_API_URL": url, **app}))
        for repo in ("globex/reader", "acme/shop"):
            github.add_repo(repo)
            finished(github, PASSING, repo=repo)
        client, now = resources.github(), utc_now()
        recorder = LogRecorder(
            resources.config(), resources.ledger(), client, lambda slot, _: read.append(slot.repo)
        )
        spent = ApiStatus(heard_at=now, remaining=0, limit=5000, resets_at=now + timedelta(hours=1))

        client.session.learn({"globex/*": spent})
        recorder.run()
        assert read == ["acme/shop"]

        client.session.learn({"globex/*": ApiStatus(heard_at=now + timedelta(seconds=1))})
        recorder.run()
        assert read == ["acme/shop", "globex/reader"]
