"""Real dbt on DuckDB, inside Dagster's steps."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import duckdb
import pytest

from fsc_orchestration.dbt.manifest.parser import index_manifest
from fsc_orchestration.dbt.results.locator import Locator
from fsc_orchestration.dbt.results.log_parser import LogParser
from fsc_orchestration.dbt.runner.commands import parse_commands
from fsc_orchestration.dbt.runner.prepare import prepare_project
from fsc_orchestration.dbt.runner.project import Project
from fsc_orchestration.dbt.runner.run import run_command
from fsc_orchestration.defs import resources
from fsc_orchestration.defs.dbt.definitions import build_definitions
from fsc_orchestration.defs.dbt.native_runs import dbt_command
from fsc_orchestration.defs.dbt.native_sensor import fsc_dbt_native_runs
from fsc_orchestration.ledger import models, node_results, pauses
from fsc_orchestration.ledger.model import State
from fsc_orchestration.times import utc_now
from tests.dbt.manifests import configure, manifest, model, source, write_files
from tests.dbt.projects import sources_file, write_project
from tests.dbt.rows import add_native_row, claimed_slot, reread
from tests.product.harness import SCRIPTS

FILES = {
    "seeds/prices.csv": "id\n1\n2\n",
    "functions/doubled.sql": "x * 2",
    "functions/doubled.yml": """\
functions:
  - {name: doubled, arguments: [{name: x, data_type: integer}], returns: {data_type: integer}}
""",
    # dbt-duckdb has no SQL of its own for function nodes.
    "macros/function.sql": """\
{% macro duckdb__scalar_function_sql(relation) %}
  create or replace macro {{ relation.render() }}(x) as {{ model.compiled_code }}
{% endmacro %}""",
    "models/core/orders.sql": "select {{ var('id', 1) }} as id union all select 2",
    "models/core/orders/detail.sql": "select 1 as id",
    "models/totals.sql": "select {{ function('doubled') }}(id) as id from {{ ref('orders') }}",
    "models/a_mirror.sql": "-- {{ source('own', 'ORDERS') }}\nselect 1 as id",
    "models/sources.yml": sources_file("own", "SHOP", "ORDERS"),
    "models/tests.yml": """\
models:
  - {name: orders, columns: [{name: id, data_tests: [unique, not_null]}]}
""",
    "macros/note.sql": """\
{% macro note(text) %}
  {% do log(env_var('WAREHOUSE_PASSWORD'), info=true) %}
  {% do run_query("create table notes as select '" ~ text ~ "' as text") %}
{% endmacro %}""",
}
PASSWORD = "correct-horse-battery"


@pytest.fixture
def shop(tmp_path, serve_config):
    write_project(tmp_path / "shop", FILES)
    orders = source("SHOP.MAIN.TOTALS")
    write_files(tmp_path, {"reader/target/manifest.json": manifest(orders, model("report", orders))})
    return serve_config(configure(tmp_path, ["shop", "reader"], WAREHOUSE_PASSWORD=PASSWORD))


def run_row(command):
    """Take one slot through the sensor, its Dagster run and the sensor again."""
    ledger = resources.ledger()
    slot = claimed_slot(ledger, add_native_row(ledger, "acme/shop", command))
    with dg.instance_for_test() as instance:
        [request] = fsc_dbt_native_runs(dg.build_sensor_context(instance))
        tags = {**request.tags, "dagster/run_key": request.run_key}
        result = dbt_command.execute_in_process(request.run_config, instance, raise_on_error=False, tags=tags)
        assert list(fsc_dbt_native_runs(dg.build_sensor_context(instance))) == []
    return reread(ledger, slot), result


def built(result):
    return [event.asset_key.to_user_string() for event in result.get_asset_materialization_events()]


def checks(result):
    return {each.check_name: each.passed for each in result.get_asset_check_evaluations()}


def saved_results():
    with resources.ledger().read() as db:
        return {
            each.test or each.relation: each
            for each in node_results.of_relations(db, [m.relation for m in node_results.of_models(db)])
        }


def test_a_rows_commands_run_in_order_as_written(shop, tmp_path, capfd):
    slot, result = run_row(
        "seed -t dev && dbt run -m path:models/core --exclude detail --threads 2 --vars '{\"id\":7}'"
        "; test -s orders; run-operation note --args '{text: $HOME; and more}'"
    )

    assert slot.diagnosis is None
    assert (slot.state, slot.run_url) == (State.SUCCEEDED, f"/runs/{result.run_id}")
    assert built(result) == ["scratchpad/main/prices", "shop/main/orders"]
    assert checks(result) == {"unique_orders_id": True, "not_null_orders_id": True}
    with duckdb.connect(tmp_path / "shop/shop.duckdb") as db:
        assert db.sql("select max(id), max(text) from orders, notes").fetchall() == [(7, "$HOME; and more")]
    printed = capfd.readouterr().out
    assert "OK created" in printed
    assert PASSWORD not in printed
    assert [*(tmp_path / "shop").glob("target"), *shop.home.rglob("target-*")] == []


def test_a_failing_test_ends_the_slot_with_what_is_stale_and_who_reads_it(shop):
    slot, result = run_row("build -s +totals --vars '{id: 2}' && seed")

    assert slot.state is State.FAILED
    assert checks(result)["unique_orders_id"] is False
    assert "shop/main/prices" not in built(result)
    assert slot.diagnosis.step == "dbt build -s +totals --vars '{id: 2}'"
    assert slot.diagnosis.error.endswith("Got 1 result, configured to fail if != 0")
    assert slot.diagnosis.failed == ("unique_orders_id",)
    assert (slot.diagnosis.stale, slot.diagnosis.readers) == (("shop.main.totals",), ("acme/reader",))
    saved = saved_results()
    assert {name: result.status for name, result in saved.items()} == {
        "shop.main.doubled": "built",
        "shop.main.orders": "built",
        "not_null_orders_id": "passed",
        "unique_orders_id": "failed",
        "shop.main.totals": "skipped",
    }
    failed = saved["unique_orders_id"]
    assert (failed.relation, failed.failing_rows, failed.message) == (
        "shop.main.orders",
        1,
        slot.diagnosis.error,
    )
    assert {(result.workflow, result.run_url) for result in saved.values()} == {(slot.workflow, slot.run_url)}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        pytest.param("run -s tag:nothing", "selects nothing", id="an empty selection"),
        pytest.param("run --thread 2", "No such option", id="a flag that dbt refuses"),
        pytest.param("run | cat", "without a shell", id="a cell that we refuse"),
    ],
)
def test_a_command_that_builds_nothing_fails_and_says_why(shop, command, expected):
    slot, _ = run_row(command)

    assert slot.state is State.FAILED
    assert expected in slot.diagnosis.error


def test_picked_assets_are_built_with_their_functions_and_nothing_else(shop):
    prepare_project(Project(shop, shop.repos[0]))
    add_native_row(resources.ledger(), "acme/shop", "run")
    picked = [dg.AssetKey(["shop", "main", name]) for name in ("orders", "totals", "a_mirror")]

    result = (
        build_definitions().resolve_implicit_global_asset_job_def().execute_in_process(asset_selection=picked)
    )

    assert sorted(built(result)) == [f"shop/main/{n}" for n in ("a_mirror", "doubled", "orders", "totals")]
    assert checks(result) == {"unique_orders_id": True, "not_null_orders_id": True}
    totals = saved_results()["shop.main.totals"]
    assert (totals.status, totals.workflow, totals.last_built_at) == ("built", None, totals.finished_at)


def test_each_command_runs_in_its_own_project_with_the_repos_variables(tmp_path, serve_config, capfd):
    for name in ("finance", "sales"):
        sql = "{{ log(env_var('LOGIN'), info=true) }} select '{{ env_var('LOGIN') }}' as login"
        write_project(tmp_path / "shop/dbt" / name, {"models/orders.sql": sql})
    serve_config(configure(tmp_path, ["shop"], 'env = { LOGIN = "${SHOP_LOGIN}" }', SHOP_LOGIN=PASSWORD))

    slot, result = run_row(
        "run --project-dir dbt/finance && run --project-dir=./dbt/sales --profiles-dir dbt/sales"
    )

    assert (slot.state, built(result)) == (State.SUCCEEDED, ["finance/main/orders", "sales/main/orders"])
    with duckdb.connect(tmp_path / "shop/dbt/sales/sales.duckdb") as db:
        assert db.sql("select login from orders").fetchall() == [(PASSWORD,)]
    printed = capfd.readouterr().out
    assert "***" in printed
    assert PASSWORD not in printed


def test_runs_at_once_take_turns_at_a_duckdb_file(shop, tmp_path):
    slow = "def model(dbt, session):\n    import time\n    time.sleep(2)\n    return session.sql('select 1')"
    write_files(tmp_path / "shop", {"models/slow.py": slow})
    project = Project(shop, shop.repos[0])
    (left_by_a_kill := project.state / "target-killed").mkdir()

    def run(_number):
        list(run_command(project, *parse_commands("run -s slow")))

    with ThreadPoolExecutor() as pool:
        list(pool.map(run, range(2)))

    assert not left_by_a_kill.exists()
    with duckdb.connect(tmp_path / "shop/shop.duckdb") as db:
        assert db.sql("select * from slow").fetchall() == [(1,)]


_TROUBLED = {
    "models/broken.sql": "select missing from (select 1 as id)",
    "models/events.yml": """\
sources:
  - name: app
    schema: information_schema
    database: system
    tables:
      - name: schemata
        config: {loaded_at_field: "timestamp '2020-01-01'", freshness: {warn_after: {count: 1, period: day}}}
""",
}


def test_a_stale_source_and_a_failed_model_are_saved_with_dbts_words(shop, tmp_path):
    write_files(tmp_path / "shop", _TROUBLED)

    with resources.ledger().write() as db:
        pauses.record_start_variable(db, True, utc_now())
    slot, result = run_row("source freshness && run -s orders broken")

    with resources.ledger().read() as db:
        [freshness], [row] = node_results.of_unpassed_tests(db), models.builders(db, slot.key)
    assert (freshness.relation, freshness.status) == ("system.information_schema.schemata", "warned")
    assert 'column "missing"' in saved_results()["shop.main.broken"].message
    assert row.builds == ("shop.main.broken", "shop.main.orders")
    assert "next build" in result.get_asset_materialization_events()[0].materialization.metadata


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_what_dbt_really_prints_can_be_read_as_a_github_log(shop, tmp_path, log_format):
    write_files(tmp_path / "shop", _TROUBLED)
    words = [
        SCRIPTS / "dbt",
        "build",
        "--log-format",
        log_format,
        "-s",
        "orders+",
        "broken",
        "--vars",
        "{id: 2}",
    ]
    log = LogParser()

    log.feed(subprocess.run(words, cwd=tmp_path / "shop", capture_output=True).stdout)
    log.end()

    index = index_manifest((tmp_path / "shop/target/manifest.json").read_bytes())
    found = {each.label: each for each in Locator(index).results_of(log, {})}
    assert [found[f"shop.main.{n}"].status for n in ("orders", "broken", "totals")] == [
        "built",
        "failed",
        "skipped",
    ]
    assert 'column "missing"' in found["shop.main.broken"].message
    assert found["unique_orders_id"].failing_rows == 1
    assert found["unique_orders_id"].message.endswith("Got 1 result, configured to fail if != 0")
