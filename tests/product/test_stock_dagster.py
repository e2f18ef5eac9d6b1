"""Both code locations in an instance that is not ours."""

import shutil
from pathlib import Path

from fsc_orchestration.testing.github import FakeGitHub, Outcome, serve
from tests.product.harness import SCRIPTS, Product, eventually, write_repo

CHECKOUT = Path(__file__).parents[2]


def test_plain_dagster_dev_dispatches_and_mirrors_with_default_settings(tmp_path):
    write_repo(tmp_path, "workflow_name,workflow_schedule\nhourly,* * * * *\n")
    shutil.copy(CHECKOUT / "workspace.yaml", tmp_path)
    github = FakeGitHub()
    github.add_repo("acme/models")
    github.add_workflow("acme/models", "hourly.yml", script=Outcome(duration=1))

    with serve(github) as api_url, Product(tmp_path, api_url).running(SCRIPTS / "dagster", "dev") as product:
        [run, *_] = eventually(lambda: product.dagster_runs("models__hourly", statuses=["SUCCESS"]))

        assert product.loaded_locations() == {"scheduler", "dbt"}
        assert run["tags"]["fsc/link"].endswith(str(github.runs()[0].id))
