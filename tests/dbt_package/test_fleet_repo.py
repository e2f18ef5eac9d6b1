"""A repo shaped like Flipside's installs the views from git, beside another package named fsc_utils."""

import json
import shutil
from pathlib import Path

import pytest

from fsc_orchestration.ledger.model import State
from tests.dbt_package.projects import Project, publish
from tests.warehouse.warehouses import REPO, model_result, run, schedule, warehouse_of

FAILING_REPO = "acme/other"
MODEL_RESULTS_ON = "models:\n  fsc_views:\n    github_actions__model_results:\n      +enabled: true\n"


def export_two_repos(warehouse):
    warehouse.record(
        run(11),
        run(12),
        run(12, State.FAILED, repo=FAILING_REPO),
        schedules=[schedule(), schedule(repo=FAILING_REPO)],
        results=[
            model_result(12),
            model_result(12, "failed", repo=FAILING_REPO, relation="other.silver.blocks"),
        ],
    )
    warehouse.export()
    warehouse.pretend_just_exported()


@pytest.fixture(
    scope="module",
    params=[("oldest", "duckdb"), ("oldest", "snowflake"), ("newest", "duckdb")],
    ids="-".join,
)
def built(request, tmp_path_factory):
    version, kind = request.param
    with warehouse_of(kind, tmp_path_factory.mktemp("fleet")) as warehouse:
        project = warehouse.project = Project(warehouse.folder / "project", version, **warehouse.config.env)
        project.start("polygon_models")
        shutil.copytree(Path(__file__).with_name("fleet_repo"), project.folder, dirs_exist_ok=True)
        packages = [{"local": "vendor/chain_kit"}, publish("fsc_views", warehouse.folder / "origin")]
        settings = (project.folder / "dbt_project.yml").read_text().replace("models:\n", MODEL_RESULTS_ON, 1)
        if kind == "snowflake":
            # Each repo of a fleet has a database of its own, and its role may create no schema.
            own = project.env["SNOWFLAKE_DATABASE"] = f"{warehouse.server.database}_polygon"
            warehouse.query(f"create database {own}")
            for database in (own, warehouse.server.database):
                warehouse.query(f"create schema {database}.github_actions")
            warehouse.server.refused = "create schema"
            settings += f"  fsc_export_database: {warehouse.server.database}\n"
        warehouse.database = project.env.get("SNOWFLAKE_DATABASE", "analytics")
        project.write({"packages.yml": json.dumps({"packages": packages}), "dbt_project.yml": settings})
        project.dbt("deps")

        warehouse.log_before_export = project.dbt("run", "--threads", "4" if kind == "duckdb" else "1")
        export_two_repos(warehouse)
        warehouse.log = project.dbt("build")
        yield warehouse


def view(built, name, columns):
    return built.query(f"select {columns} from {built.database}.github_actions.{name}")


def test_the_views_build_and_the_repos_own_tests_pass(built):
    results = {name: each["status"] for name, each in built.project.results().items() if "__" in name}

    assert (built.project.folder / "dbt_packages/fsc_utils/macros/stand_in.sql").exists()
    assert sorted(results.values()) == ["pass"] * 3 + ["success"] * 7
    assert {"github_actions__inactive", "github_actions__unsound_model_results"} <= results.keys()


def test_the_views_build_before_the_first_export_and_say_that_they_are_empty(built):
    assert "views are empty" in built.log_before_export
    assert "views are empty" not in built.log


def test_the_views_have_the_columns_that_dashboards_read_for_this_repo_alone(built):
    place = built.database.upper(), "GITHUB_ACTIONS"
    history = "task_name, state, return_value, database_name, schema_name"
    status = "task_name, successes, pipeline_active, hour(scheduled_time), return_value, was_successful"

    assert view(built, "tasks", "workflow_name, workflow_schedule") == [("core", "0 * * * *")]
    assert view(built, "task_history", history) == [("TRIGGER_CORE", "SUCCEEDED", 200, *place)] * 2
    assert sorted(view(built, "task_schedule", "hour(scheduled_time)")) == [(11,), (12,)]
    assert view(built, "task_performance", "return_value") == [(200,)] * 2
    assert view(built, "current_task_status", status) == [("TRIGGER_CORE", 2, True, 12, 200, True)]
    assert view(built, "model_results", "repo, status") == [(REPO, "built")]
