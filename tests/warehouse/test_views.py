from datetime import timedelta

import pytest
import yaml

from fsc_orchestration.dbt.manifest.parser import relation_key
from fsc_orchestration.defs.dbt.warehouse import warehouse_definitions
from fsc_orchestration.ledger import pauses
from fsc_orchestration.ledger.model import Cause, State
from fsc_orchestration.schedules.model import Key, Trigger
from fsc_orchestration.warehouse.tables import TABLES
from tests.dbt_package.projects import BUNDLED, copy_of_bundled
from tests.warehouse.warehouses import REPO, hour, model_result, plain, run, schedule, slot, warehouse_of

OTHER_REPO = "acme/other"
TASK_STATES = {
    "SCHEDULED": [State.WAITING, State.PLANNED],
    "EXECUTING": [State.SENDING, State.UNCLEAR, State.QUEUED, State.RUNNING, State.RETRYING],
    "SUCCEEDED": [State.SUCCEEDED],
    "FAILED": [State.FAILED, State.REFUSED],
    "CANCELLED": [State.CANCELLED],
    "UNKNOWN": [State.LOST],
    "SKIPPED": [State.SKIPPED, State.PAUSED, State.TOO_LATE, State.SUPERSEDED, State.OVERLAPPED],
}


def fill(warehouse):
    paris = Trigger(cron="0 9 * * *", timezone="Europe/Paris")
    warehouse.record(
        run(9, State.FAILED),
        run(10),
        run(11),
        run(12, State.RUNNING, ended_at=None, conclusion=None),
        run(10, repo=OTHER_REPO),
        slot(11, State.REFUSED, repo=OTHER_REPO, http_status=422),
        run(12, State.FAILED, repo=OTHER_REPO),
        run(10, workflow="resting"),
        slot(11, State.PAUSED, workflow="resting"),
        run(12, workflow="resting", cause=Cause.MANUAL),
        *(
            slot(1, state, workflow="removed", due_at=hour(1) + timedelta(minutes=minutes))
            for minutes, state in enumerate(State)
        ),
        schedules=[
            schedule(),
            schedule(repo=OTHER_REPO),
            schedule("resting"),
            schedule("new", paris, Trigger(after=Key(REPO, "core"))),
        ],
        results=[model_result(10), model_result(11, "failed", seconds=1.5, run_url=run(11).run_url)],
    )
    with warehouse.ledger.write() as db:
        pauses.pause(db, f"{REPO}/resting", by="a test", now=hour(11))


@pytest.fixture(scope="module", params=["duckdb", "snowflake"])
def built(request, tmp_path_factory):
    """Views that were built before any export, and then had one."""
    with warehouse_of(request.param, tmp_path_factory.mktemp("views")) as warehouse:
        warehouse.project = copy_of_bundled(warehouse.folder / "project", **warehouse.config.env)
        warehouse.first_log = warehouse.project.dbt("build", "--select", "source:fsc_ledger+")
        fill(warehouse)
        warehouse.export()
        warehouse.pretend_just_exported()
        yield warehouse


def view(built, name, columns, where="true"):
    return sorted(built.query(f"select {columns} from github_actions__{name} where {where}"))


def test_the_views_build_again_and_their_tests_pass_on_real_rows(built):
    log = built.project.dbt("build", "--select", "source:fsc_ledger+")

    statuses = [each["status"] for name, each in built.project.results().items() if "__" in name]
    assert sorted(statuses) == ["pass"] * 3 + ["success"] * 6
    assert ("views are empty" in built.first_log, "views are empty" in log) == (True, False)


def test_tasks(built):
    assert view(built, "tasks", "repo, workflow_name, task_name, workflow_schedule") == [
        (REPO, "core", "TRIGGER_CORE", "0 * * * *"),
        (REPO, "new", "TRIGGER_NEW", f"0 9 * * * Europe/Paris; after {REPO}/core"),
        (REPO, "resting", "TRIGGER_RESTING", "0 * * * *"),
        (OTHER_REPO, "core", "TRIGGER_CORE", "0 * * * *"),
    ]


def test_the_schedule_leaves_out_manual_runs_and_removed_workflows(built):
    columns = "task_name, workflow_name, workflow_schedule, scheduled_time"

    assert view(built, "task_schedule", columns, "workflow_name != 'core'") == [
        ("TRIGGER_RESTING", "resting", "0 * * * *", plain(hour(number))) for number in (10, 11)
    ]


def test_history_tells_the_reply_and_the_run_apart(built):
    columns = "scheduled_time, query_start_time, completed_time, return_value"
    columns += ", run_url, lag_seconds, duration_seconds"
    due = plain(hour(9))

    assert view(
        built, "task_history", columns, f"repo = '{REPO}' and task_name = 'TRIGGER_CORE' and state = 'FAILED'"
    ) == [(due, due + timedelta(seconds=0.25), due + timedelta(seconds=100), 200, run(9).run_url, 0.25, 90)]


def test_history_has_a_task_state_for_every_state_of_a_slot(built):
    assert view(built, "task_history", "state, outcome", "workflow_name = 'removed'") == sorted(
        (word, state) for word, states in TASK_STATES.items() for state in states
    )


def test_performance_has_a_return_value_only_where_the_run_succeeded(built):
    columns = "scheduled_time, return_value, succeeded, conclusion"

    assert view(built, "task_performance", columns, f"repo = '{OTHER_REPO}'") == [
        (plain(hour(10)), 200, True, "success"),
        (plain(hour(11)), None, False, None),
        (plain(hour(12)), None, False, "failure"),
    ]


def test_current_status_counts_the_last_two_slots_that_ended(built):
    # Hours, because fakesnow's server sends a null timestamp as 1970.
    columns = "repo, workflow_name, hour(recent_scheduled_time), hour(prior_scheduled_time), successes"

    assert view(built, "current_task_status", columns) == [
        (REPO, "core", 11, 10, 2),
        (REPO, "new", None, None, 0),
        (REPO, "resting", 10, None, 1),
        (OTHER_REPO, "core", 12, 11, 0),
    ]


def test_only_the_failing_pipeline_is_not_active(built):
    assert view(built, "current_task_status", "repo, workflow_name, pipeline_active, is_on") == [
        (REPO, "core", True, True),
        (REPO, "new", True, True),
        (REPO, "resting", True, False),
        (OTHER_REPO, "core", False, True),
    ]


@pytest.mark.parametrize(("minutes", "expected"), [(119, (True, "ok")), (121, (False, "unknown"))])
def test_health_is_unknown_once_the_export_has_stopped(built, minutes, expected):
    built.pretend_just_exported(ago=timedelta(minutes=minutes))
    found = view(
        built, "current_task_status", "pipeline_active, health", f"repo = '{REPO}' and successes = 2"
    )
    built.pretend_just_exported()

    assert found == [expected]


def test_a_failed_model_shows_its_run_and_when_it_was_last_built(built):
    columns = "relation_name, status, finished_at, last_built_at, duration_seconds, workflow_name, run_url"

    assert view(built, "model_results", columns) == [
        ("analytics.silver.blocks", "failed", plain(hour(11)), plain(hour(10)), 1.5, "core", run(11).run_url)
    ]


def test_the_sources_are_the_exported_assets(built):
    sources = built.project.artifact("manifest")["sources"].values()
    assets = warehouse_definitions(built.config).resolve_all_asset_keys()

    assert {
        relation_key(source["database"], source["schema"], source["identifier"])
        for source in sources
        if source["source_name"] == "fsc_ledger"
    } == {tuple(key.path) for key in assets}


def test_the_sources_declare_the_exported_columns():
    [source] = yaml.safe_load((BUNDLED / "fsc_views/models/_sources.yml").read_text())["sources"]

    assert {
        table["name"]: {column["name"]: column["data_type"] for column in table["columns"]}
        for table in source["tables"]
    } == {table.name: table.columns for table in TABLES}
