"""Runs on the loopback GitHub, from their logs to Dagster's event log and to a diagnosis."""

import json
import subprocess
from contextlib import nullcontext
from datetime import timedelta

import dagster as dg
import pytest
from msgspec.structs import replace

from fsc_orchestration.config import load_config
from fsc_orchestration.dbt.results.collector import LogCollector
from fsc_orchestration.dbt.results.diagnosis import diagnose
from fsc_orchestration.defs import resources
from fsc_orchestration.defs.dbt.results import fsc_dbt_github_runs
from fsc_orchestration.github.rate_limit import DEFAULT_CREDENTIAL, ApiStatus
from fsc_orchestration.health.model_state import judge_models, read_model_facts
from fsc_orchestration.ledger import models, slots, stored_schedules, transitions
from fsc_orchestration.ledger.model import Diagnosis, Request, Slot, State
from fsc_orchestration.schedules.model import Schedule, Trigger
from fsc_orchestration.testing.github import FakeGitHub, Fault, Outcome, serve
from fsc_orchestration.times import utc_now
from tests.dbt.logs import FAILING, MANIFESTS, PASSING
from tests.dbt.manifests import fleet, manifest, model
from tests.dbt.rows import add_native_row
from tests.dbt.test_graph import load
from tests.product.harness import SCRIPTS
from tests.servers import postgres


@pytest.fixture
def github(request, tmp_path, serve_config):
    stand_in = FakeGitHub()
    stand_in.add_repo("acme/shop")
    with (
        serve(stand_in) as url,
        postgres() if getattr(request, "param", "") == "postgres" else nullcontext() as server,
    ):
        env = {"GITHUB_API_URL": url, "GITHUB_TOKEN": "test-token", "DB_PASSWORD": "correct-horse-battery"}
        env |= {"FSC_DATABASE_URL": server.new_database()} if server else {}
        serve_config(fleet(tmp_path, env=env, **MANIFESTS))
        yield stand_in


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as opened:
        yield opened


SHOP = ("shop.bronze.prices", "shop.core.orders", "shop.silver.orders")


def finished(github, log, conclusion="success", ago=timedelta(0), repo="acme/shop", *, is_diagnosed=True):
    github.add_workflow(repo, "core.yml", script=Outcome(conclusion, duration=0, log=log))
    run_id, at = github.start_run(repo, "core.yml"), utc_now() - ago
    slot = Slot(
        repo=repo,
        workflow="core",
        due_at=at,
        ended_at=at,
        state=State.SUCCEEDED if conclusion == "success" else State.FAILED,
        conclusion=conclusion,
        run_id=run_id,
        run_url=f"https://example.com/runs/{run_id}",
        diagnosis=Diagnosis() if is_diagnosed else None,
    )
    with resources.ledger().write() as db:
        if not stored_schedules.entry(db, slot.key):
            hourly = (Trigger(cron="0 * * * *"),)
            stored_schedules.add(db, [Schedule(repo=repo, workflow="core", triggers=hourly)])
        slots.add(db, [slot])
        return slots.at(db, slot.key, at)[0]


def tick(instance):
    """Read the waiting logs, and show the results in a freshly loaded code location, which is returned."""
    fsc_dbt_github_runs()
    repository = load()
    repository.get_sensor_def("fsc_dbt_models")(dg.build_sensor_context(instance, repository_def=repository))
    return repository


def diagnosed(slot):
    return diagnose(resources.config(), resources.ledger(), resources.github(), slot)


def key(place):
    return dg.AssetKey(place.split("."))


def materializations(instance, place):
    found = instance.fetch_materializations(key(place), limit=20)
    return [record.asset_materialization for record in found.records]


def latest_observation(instance, asset):
    return instance.fetch_observations(asset, limit=1).records[0].asset_observation


def is_red(instance, place):
    """By the rule of Dagster's UI, which the browser test confirms."""
    planned = instance.get_latest_planned_materialization_info(key(place))
    run = planned and instance.get_run_by_id(planned.run_id)
    return bool(run and run.is_failure)


def check_results(instance, place, name="up_to_date_and_passing"):
    found = instance.event_log_storage.get_asset_check_execution_history(
        dg.AssetCheckKey(key(place), name), 20
    )
    return [record.evaluation for record in found]


def health(later=timedelta(0)):
    with resources.ledger().read() as db:
        return judge_models(read_model_facts(db), utc_now() + later)


def log_requests(github):
    return sum(request.path.endswith("/logs") for request in github.requests)


def test_a_run_materializes_its_models_once_and_at_the_time_in_its_log(github, instance):
    slot = finished(github, PASSING)

    tick(instance)
    with resources.ledger().write() as db:
        transitions.mark_duplicated(db, slot, "https://example.com/other")
    repository = tick(instance)

    [event] = materializations(instance, "shop.silver.orders")
    assert (event.metadata["run"].value, event.metadata["seconds"].value) == (slot.run_url, 1.5)
    shown_at = instance.get_latest_materialization_event(key("shop.silver.orders")).timestamp
    assert shown_at == health()["shop.silver.orders"].built_at.timestamp()
    assert len([request for request in github.requests if request.path.startswith("/repos/")]) == 2
    workflow, orders = (
        dg.AssetKey(["github", "acme", "shop", "core"]),
        repository.asset_graph.get(event.asset_key),
    )
    assert event.metadata["workflow"].value == orders.metadata["built by"].value == workflow
    assert orders.parent_keys == {workflow}
    assert orders.freshness_policy.fail_window.to_timedelta() <= timedelta(minutes=90)
    assert latest_observation(instance, workflow).metadata["models"].value == list(SHOP)


@pytest.mark.parametrize("github", ["sqlite", "postgres"], indirect=True)
def test_a_failure_is_red_with_its_error_until_the_model_is_built_again(github, instance):
    finished(github, PASSING)
    failed = finished(github, FAILING, "failure")

    tick(instance)
    tick(instance)  # The checks of troubled models come with the next load.

    assert {name: each.state for name, each in health().items()} == {
        "shop.silver.orders": "failed",
        "shop.core.lone": "tests failed",
        "shop.core.orders": "skipped",
        "shop.bronze.prices": "skipped",
        "reader.core.report": "out of date",
        "archive.silver.orders": "unknown",
    }
    assert [is_red(instance, place) for place in (*SHOP, "reader.core.report")] == [True, True, True, False]
    shown = latest_observation(instance, key("shop.silver.orders")).metadata
    assert shown["why"].value.endswith("https://***@example.com refused ***")
    assert shown["run"].value == failed.run_url
    assert "shop.silver.orders in acme/shop failed" in health()["shop.core.orders"].detail
    assert len(materializations(instance, "shop.silver.orders")) == 1
    [tests], [report] = (
        check_results(instance, "shop.core.lone"),
        check_results(instance, "reader.core.report"),
    )
    assert (tests.passed, tests.severity.value, report.severity.value) == (False, "ERROR", "ERROR")
    assert "unique_lone_id failed with 3 rows" in tests.description

    finished(github, PASSING + "04:05:50  1 of 1 PASS unique_lone_id .. [PASS in 0.10s]")
    tick(instance)

    assert not any(is_red(instance, place) for place in SHOP)
    assert check_results(instance, "shop.core.lone")[0].passed
    assert check_results(instance, "shop.silver.orders")[0].passed


def test_the_health_check_can_be_executed_by_hand(github, instance):
    finished(github, FAILING, "failure")
    tick(instance)
    check = dg.AssetCheckKey(key("reader.core.report"), "up_to_date_and_passing")
    job = load().get_job("__ASSET_JOB").get_subset(asset_selection=set(), asset_check_selection={check})

    [result] = job.execute_in_process().get_asset_check_evaluations()

    assert (result.passed, result.metadata["status"].value) == (False, "out of date")


def test_a_test_on_github_sets_its_check_in_a_repo_with_native_rows(github, instance):
    add_native_row(resources.ledger(), "acme/shop", "run")
    summary = "04:05:51  Failure in test unique_lone_id (a.yml)\n04:05:51    Got 3 results\n"
    for log in (FAILING + summary, "04:05:50  1 of 1 PASS unique_lone_id .. [PASS in 0.10s]"):
        finished(github, log)
        tick(instance)

    passed, failed = check_results(instance, "shop.core.lone", "unique_lone_id")

    assert (passed.passed, failed.passed, failed.metadata["failing rows"].value) == (True, False, 3)
    assert failed.description.endswith("Got 3 results")


def test_a_run_that_ends_last_does_not_hide_a_failure_that_came_after_its_build(github, instance):
    # Its log is stamped now, but its slot ends five minutes later.
    finished(github, PASSING, ago=-timedelta(minutes=5))
    finished(github, FAILING, "failure")

    tick(instance)

    assert health()["shop.silver.orders"].state == "failed"


def test_a_log_without_a_readable_result_makes_its_models_unknown(github, instance):
    finished(github, PASSING)
    for _ in range(3):
        finished(github, "dbt-oss 3.0.0\n  core.orders is done")

    tick(instance)

    assert {health(timedelta(days=1))[place].state for place in SHOP} == {"unknown"}
    assert "no result that can be read" in health()[SHOP[0]].detail


def test_a_run_that_ends_while_the_manifest_is_unreadable_is_recorded_later(github, instance, tmp_path):
    finished(github, PASSING)
    tick(instance)
    fleet(tmp_path, **MANIFESTS | {"shop": b"{"})
    finished(github, FAILING, "failure")

    broken = tick(instance).asset_graph.get(dg.AssetKey(["dbt", "acme", "shop", "manifest"]))

    assert (broken.group_name, "fsc prepare acme/shop" in broken.description) == ("shop", True)
    assert not check_results(instance, "dbt.acme.shop.manifest")[0].passed
    assert health(timedelta(hours=1))["shop.core.orders"].state == "unknown"
    assert materializations(instance, "shop.silver.orders")

    fleet(tmp_path, **MANIFESTS)
    assert not tick(instance).asset_graph.has(broken.key)
    assert is_red(instance, "shop.silver.orders")


def test_a_removed_model_or_test_leaves_the_catalog_and_the_ledger(github, instance, tmp_path):
    finished(github, FAILING, "failure")
    tick(instance)
    fleet(tmp_path, **MANIFESTS | {"shop": manifest(model("lone", place="shop.core.lone"))})

    tick(instance)

    assert {name: each.state for name, each in health().items()} == {
        "shop.core.lone": "ok",
        "reader.core.report": "unknown",
    }
    assert key("shop.silver.orders") not in instance.get_asset_keys()
    assert not is_red(instance, "shop.core.orders")  # It lives on as the reader's source.


def test_dagster_keeps_a_models_recent_builds_and_the_first_of_the_day(github, instance):
    urls = []
    for _ in range(8):
        urls.append(finished(github, PASSING).run_url)
        tick(instance)

    kept = [each.metadata["run"].value for each in materializations(instance, "shop.core.orders")]

    assert kept[::-1] in (
        [urls[0], *urls[3:]],
        *([urls[0], urls[n], *urls[3:]] for n in (1, 2)),
    )  # At midnight.


def test_a_failed_runs_log_is_fetched_once(github, instance):
    slot = finished(github, FAILING, "failure", is_diagnosed=False)

    tick(instance)
    assert log_requests(github) == 0
    found = diagnosed(slot)
    with resources.ledger().write() as db:
        transitions.add_diagnosis(db, slot, found, utc_now())
    tick(instance)

    assert log_requests(github) == 1
    assert is_red(instance, "shop.silver.orders")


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

    assert diagnosed(slot) == Diagnosis(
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

    found = diagnosed(slot)
    with_other_inputs = replace(slot, request=Request(inputs={"models": "lone"}))

    assert found.error == "Process completed with exit code 1."
    assert found.stale == ("shop.bronze.prices", "shop.core.orders", "shop.silver.orders")
    assert found.readers == ("acme/reader",)
    assert diagnosed(with_other_inputs).stale == ()


def test_without_github_a_diagnosis_claims_nothing(github, instance):
    finished(github, PASSING)
    tick(instance)
    slot = finished(github, FAILING, "failure")
    github.inject(Fault.ERROR_BEFORE, on="read", times=None)

    assert diagnosed(slot) == Diagnosis()


def test_one_owners_spent_budget_holds_only_its_own_logs(tmp_path, serve_config, app):
    github, file = FakeGitHub(), fleet(tmp_path, **MANIFESTS).file
    file.write_text(file.read_text().replace("acme/reader", "globex/reader"))

    def waiting_after_a_tick():
        LogCollector(resources.config(), resources.ledger(), resources.github()).run()
        with resources.ledger().read() as db:
            return [log.repo for log in models.unread_logs(db)]

    with serve(github) as url:
        serve_config(load_config(file, {"GITHUB_API_URL": url, **app}))
        for repo in ("globex/reader", "acme/shop"):
            github.add_repo(repo)
            finished(github, PASSING, repo=repo)
        session, now = resources.github().session, utc_now()
        spent = ApiStatus(heard_at=now, remaining=0, limit=5000, resets_at=now + timedelta(hours=1))

        session.learn({"globex/*": spent})
        assert waiting_after_a_tick() == ["globex/reader"]
        session.learn({"globex/*": ApiStatus(heard_at=now + timedelta(seconds=1))})
        assert waiting_after_a_tick() == []


def fsc_models(*words):
    return subprocess.run([SCRIPTS / "fsc", "models", *words], capture_output=True, text=True)


def test_the_command_lists_the_worst_first_and_finds_models_by_any_name(github, instance):
    finished(github, PASSING)
    finished(github, FAILING, "failure")
    tick(instance)

    everything, by_name, misspelt = (
        fsc_models(),
        fsc_models("lone", "*.silver.*", "--json"),
        fsc_models("lon"),
    )

    assert everything.stdout.splitlines()[1].split()[:2] == ["shop.silver.orders", "failed"]
    assert everything.stdout.endswith("1 failed, 1 tests failed, 2 skipped, 1 out of date, 1 unknown.\n")
    failed, lone, archived = json.loads(by_name.stdout)["models"]
    assert (failed["built_by"], archived["state"]) == (["acme/shop/core"], "unknown")
    assert lone["tests"][0]["failing_rows"] == 3
    assert (everything.returncode, misspelt.returncode) == (1, 1)
    assert "Did you mean lone?" in misspelt.stderr
