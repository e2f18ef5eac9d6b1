"""A separate project installs the package from git, and builds on DuckDB."""

import json
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from tests.dbt_package.consumers import AWKWARD_PARAMS, consumer
from tests.dbt_package.projects import BUNDLED, Project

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
SEED_HOOK = """
seeds:
  - name: wanted
    config:
      post_hook: "{{ fsc_utils.if_data_call_function_v2('note_call', this, {}) }}"
"""


def publish(folder):
    shutil.copytree(BUNDLED / "fsc_utils", folder / "dbt_project/fsc_utils")
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    steps = ["init", "add .", "commit -m release", "tag v0.1.0", "rm -r dbt_project", "commit -m later"]
    for step in steps:
        subprocess.run([*git, *step.split()], check=True, capture_output=True)
    return {"git": folder.as_uri(), "subdirectory": "dbt_project/fsc_utils", "revision": "v0.1.0"}


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    packages = json.dumps({"packages": [publish(tmp_path_factory.mktemp("origin"))]})
    project = consumer(tmp_path_factory.mktemp("consumer"))
    project.write({"packages.yml": packages, "recorder.py": RECORDER, "profiles.yml": PROFILE})
    project.write({"seeds/wanted.csv": "block\n1\n", "seeds/wanted.yml": SEED_HOOK})
    project.dbt("deps")

    project.dbt("build")
    unasked = SimpleNamespace(
        packages={node["package_name"] for node in project.artifact("manifest")["nodes"].values()},
        functions=project.query("from duckdb_functions() where function_name like 'udf%'"),
        called=(project.folder / "calls.jsonl").exists(),
    )
    log = project.dbt("build", UPDATE_UDFS_AND_SPS=True, STREAMLINE_INVOKE_STREAMS=True)
    return SimpleNamespace(project=project, unasked=unasked, log=log)


def test_installing_the_package_deploys_and_calls_nothing(builds):
    assert vars(builds.unasked) == {"packages": {"consumer"}, "functions": [], "called": False}


def test_the_start_hook_creates_the_functions(builds):
    assert builds.project.query("from decoded") == [("255",)]


def test_the_post_hook_calls_once_for_each_target_with_rows(builds):
    calls = list(map(json.loads, (builds.project.folder / "calls.jsonl").read_text("utf-8").splitlines()))

    assert sorted(calls, key=len) == [{}, {"sql_source": "pending_logs"}, AWKWARD_PARAMS]
    assert "Calling note_call for main.pending_blocks" in builds.log


def test_a_udf_is_called_through_ref_and_documented(builds):
    node = builds.project.artifact("manifest")["nodes"]["model.consumer.with_tax"]
    comment = "select comment from duckdb_functions() where function_name = 'with_tax'"

    assert builds.project.query("from prices") == [(120, 105)]
    assert builds.project.query(comment) == [("Adds the buyer's tax.",)]
    assert node["docs"]["node_color"] == "#7b5cd6"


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
