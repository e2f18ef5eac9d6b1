import subprocess
import sys
from dataclasses import replace

import pytest
from dagster import DefaultScheduleStatus, instance_for_test

from fsc_orchestration.defs.dbt.warehouse import warehouse_definitions
from fsc_orchestration.defs.resources import OURS
from tests.warehouse.warehouses import run, schedule


def run_job(config):
    job = warehouse_definitions(config).resolve_job_def("warehouse_export")
    with instance_for_test() as instance:
        return job.execute_in_process(instance=instance, raise_on_error=False)


def test_the_job_exports_and_says_how_much(duck):
    duck.record(run(1), run(2), schedules=[schedule()])

    result = run_job(duck.config)

    assert OURS in result.dagster_run.tags
    assert {
        made.asset_key.to_user_string(): [entry.value for entry in made.metadata.values()]
        for made in result.asset_materializations_for_node("export_ledger")
    } == {
        "analytics/github_actions/fsc_slots": [2],
        "analytics/github_actions/fsc_schedules": [1],
        "analytics/github_actions/fsc_model_results": [0],
    }
    assert duck.exported("run_id") == [(1,), (2,)]


def test_a_job_that_meets_another_export_claims_nothing(duck):
    with duck.ledger.turn("export"):
        result = run_job(duck.config)

    assert result.success
    assert result.get_asset_materialization_events() == []


def test_a_refusal_by_snowflake_fails_the_job_with_advice_and_no_password(snow):
    snow.query("create schema github_actions")
    snow.query("create table github_actions.fsc_slots (something_else varchar)")
    config = replace(snow.config, env={**snow.config.env, "SNOWFLAKE_PASSWORD": "hunter2"})

    result = run_job(config)

    [failure] = result.get_step_failure_events()
    assert "The export to Snowflake failed" in failure.step_failure_data.error.to_string()
    assert "hunter2" not in repr(result.all_events)


@pytest.mark.parametrize(
    ("env", "status"),
    [({"START_GHA_TASKS": "true"}, DefaultScheduleStatus.RUNNING), ({}, DefaultScheduleStatus.STOPPED)],
)
def test_the_schedule_starts_on_only_where_the_others_do(duck, env, status):
    [export_schedule] = warehouse_definitions(replace(duck.config, env=env)).schedules

    assert export_schedule.default_status is status


def test_loading_needs_no_credentials_and_no_heavy_library(tmp_path):
    (tmp_path / "fsc.toml").write_text('[warehouse]\nkind = "snowflake"\n')
    program = """
import pathlib, sys
from fsc_orchestration.config import load_config
from fsc_orchestration.defs.dbt.warehouse import warehouse_definitions
warehouse_definitions(load_config(pathlib.Path("fsc.toml"), {})).get_repository_def().load_all_definitions()
print([name for name in ("pandas", "duckdb", "snowflake.connector") if name in sys.modules])
"""
    loaded = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)

    assert loaded.stdout == "[]\n", loaded.stderr
