"""A separate project installs the package from git, and builds on DuckDB."""

import json
import shutil
from types import SimpleNamespace

import pytest

from tests.dbt_package.consumers import AWKWARD_PARAMS, BODY_PARAMS, consumer
from tests.dbt_package.projects import Project, publish

# A dbt-duckdb plugin, so that the hook calls a function that can leave a trace.
RECORDER = """
from dbt.adapters.duckdb.plugins import BasePlugin

def note_call(params: str) -> int:
    with open("calls.jsonl", "a", encoding="utf-8") as calls:
        return calls.write(params + "\\n")

class Plugin(BasePlugin):
    def configure_connection(self, connection):
        connection.create_function("note_call", note_call, side_effects=True)
"""
PROFILE = """
analytics:
  target: dev
  outputs:
    dev: {type: duckdb, path: analytics.duckdb, module_paths: [.], plugins: [{module: recorder}]}
"""
ROUTINE = "{{ config(materialized='procedure', meta={'parameter_list': '%s'}) }} select 1"
REFUSED_PARAMETERS = {"mode_first": "n int, OUT total int64", "mode_second": "total out int"}

on_newest = pytest.mark.parametrize("builds", ["newest"], indirect=True)


@pytest.fixture(scope="module", params=["newest", "oldest"])
def builds(request, tmp_path_factory):
    packages = json.dumps({"packages": [publish("fsc_utils", tmp_path_factory.mktemp("origin"))]})
    project = consumer(tmp_path_factory.mktemp("consumer"), request.param)
    project.write({"packages.yml": packages, "recorder.py": RECORDER, "profiles.yml": PROFILE})
    project.write({"seeds/wanted.csv": "block\n1\n"})
    project.write({f"models/{name}.sql": ROUTINE % text for name, text in REFUSED_PARAMETERS.items()})
    project.dbt("deps")

    project.dbt("build", status=1)
    nodes = project.artifact("manifest")["nodes"].values()
    unasked = SimpleNamespace(
        packages={node["package_name"] for node in nodes if node["resource_type"] != "operation"},
        functions=project.query("from duckdb_functions() where function_name like 'udf%'"),
        called=(project.folder / "calls.jsonl").exists(),
    )
    log = project.dbt("build", status=1, UPDATE_UDFS_AND_SPS=True, STREAMLINE_INVOKE_STREAMS=True)
    return SimpleNamespace(project=project, unasked=unasked, log=log)


def test_only_the_routines_that_cannot_work_fail_and_they_say_why(builds):
    errors = {
        name: each["message"] for name, each in builds.project.results().items() if each["status"] == "error"
    }

    if builds.project.version == "oldest":
        assert errors.keys() == {"with_tax", "doubled", *REFUSED_PARAMETERS}
        assert all("needs dbt 1.11 or later, and this is dbt 1.7." in error for error in errors.values())
    else:
        assert errors.keys() == REFUSED_PARAMETERS.keys()
        assert all("The parameter total is an OUT parameter" in error for error in errors.values())


def test_installing_the_package_deploys_and_calls_nothing(builds):
    assert vars(builds.unasked) == {"packages": {"consumer"}, "functions": [], "called": False}


def test_the_start_hook_creates_the_functions(builds):
    assert builds.project.query("from decoded") == [("255",)]


def test_a_hook_or_a_models_body_calls_once_for_each_target_with_rows(builds):
    calls = list(map(json.loads, (builds.project.folder / "calls.jsonl").read_text("utf-8").splitlines()))

    assert sorted(calls, key=len) == [{}, {"sql_source": "pending_logs"}, BODY_PARAMS, AWKWARD_PARAMS]
    assert "Calling note_call for main.pending_blocks" in builds.log


def test_sequence_gaps_gives_each_jump_and_repeat_within_its_partition(builds):
    failures = "select chain, prev_height, height, gap from main_audit.gaps_by_chain order by 1"

    assert builds.project.query(failures) == [("a", 2, 5, 2), ("b", 7, 7, -1)]
    assert builds.project.results()["gaps_overall"]["status"] == "pass"


def test_the_range_predicate_takes_its_column_by_flipsides_name_too(builds):
    assert sorted(builds.project.query("select height from in_range")) == [(1,), (2,)]


@on_newest
def test_a_routine_may_end_in_a_semicolon_and_comments(builds):
    assert builds.project.query("from doubled(2)") == [(4, "; -- kept")]


@on_newest
def test_a_udf_is_called_through_ref_and_documented(builds):
    node = builds.project.artifact("manifest")["nodes"]["model.consumer.with_tax"]
    comment = "select comment from duckdb_functions() where function_name = 'with_tax'"

    assert builds.project.query("from prices") == [(120, 105)]
    assert builds.project.query(comment) == [("Adds the buyer's tax.",)]
    assert node["docs"]["node_color"] == "#7b5cd6"


@on_newest
def test_another_project_declares_the_udf_as_a_source(builds, tmp_path):
    shutil.copy(builds.project.folder / "analytics.duckdb", tmp_path)
    other = Project(tmp_path).start("other")
    other.write(
        {
            "models/sources.yml": "sources: [{name: shared, schema: main, tables: [{name: with_tax}]}]",
            "models/total.sql": "select {{ source('shared', 'with_tax') }}(10) as total",
        }
    )

    other.dbt("build")

    assert other.query("from total") == [(12,)]
