"""A repo with dbt in a subfolder and no checkout: `fsc dev` reads all of it from GitHub."""

import subprocess

from fsc_orchestration.testing.github import Outcome, serve
from tests.dbt.projects import write_project
from tests.health.webhook import Webhook
from tests.product.harness import CSV, SCRIPTS, Product, eventually, fake_github

SETTINGS = """\
[[repo]]
name = "acme/models"
manifest = { branch = "docs", file = "docs/manifest.json", project = "warehouse/shop" }
"""
MODELS = {"models/orders.sql": "select 1 as id", "models/totals.sql": "select * from {{ ref('orders') }}"}
_ASSETS = """{ assetNodes { assetKey { path } dependencyKeys { path }
    assetMaterializations(limit: 1) { runId }
    metadataEntries { label ... on TextMetadataEntry { text } } } }"""


def test_the_graph_comes_from_github_and_its_runs_build_it(tmp_path):
    project, folder = tmp_path / "runner/warehouse/shop", tmp_path / "server"
    write_project(project, MODELS)
    printed = subprocess.check_output([SCRIPTS / "dbt", "run"], cwd=project, text=True)
    github = fake_github({"nightly": Outcome(duration=1, log=printed)})
    github.put_file("acme/models", CSV, "workflow_name,workflow_schedule\nnightly,0 0 1 1 *\n")
    # Padded past the 1 MB that the contents API gives.
    published = (project / "target/manifest.json").read_bytes().ljust(2_000_000)
    github.put_file("acme/models", "docs/manifest.json", published, branch="docs")
    folder.mkdir()
    (folder / "fsc.toml").write_text(SETTINGS)

    with (
        serve(github) as api_url,
        Webhook() as sink,
        Product(folder, api_url, FSC_ALERT_URLS=sink.url).running() as product,
    ):

        def totals():
            nodes = product.graphql(_ASSETS)["assetNodes"]
            return next(
                (node for node in nodes if node["assetKey"]["path"] == ["shop", "main", "totals"]), None
            )

        asset = eventually(totals)
        assert asset["dependencyKeys"] == [{"path": ["shop", "main", "orders"]}]
        assert {"label": "file", "text": "warehouse/shop/models/totals.sql"} in asset["metadataEntries"]

        product.fsc("run", "nightly", "--wait")
        github.put_file("acme/models", "docs/manifest.json", published[:1000], branch="docs")
        assert "is cut short" in product.fsc("prepare", check=False).stderr

        eventually(lambda: any("The graph shows the last good one" in body for body in sink.bodies))
        eventually(lambda: totals()["assetMaterializations"])
