"""Three dbt projects under one `fsc dev`: one graph, a run on GitHub, and native runs."""

import subprocess
from datetime import datetime

import psutil
import pytest

from fsc_orchestration.testing.github import FakeGitHub, Outcome, serve
from tests.dbt.manifests import configure, write_files
from tests.dbt.projects import sources_file, write_project
from tests.health.webhook import Webhook
from tests.product.browser import browser_page
from tests.product.harness import CSV, SCRIPTS, Product, eventually

YEARLY = "0 0 1 1 *"
# Each reads the other, by names in the wrong case, which makes a cycle.
CHAIN = {
    "models/blocks.sql": "-- {{ source('prices', 'DAILY') }}\nselect 1 as id",
    "models/sources.yml": sources_file("prices", "PRICES", "DAILY"),
    CSV: f"workflow_name,workflow_schedule\ncore,{YEARLY}\n",
}
PRICES = {
    "models/daily.sql": "-- {{ source('chain', 'BLOCKS') }}\nselect 1 as id union all select 1",
    "models/daily.yml": "models: [{name: daily, columns: [{name: id, data_tests: [unique]}]}]",
    "models/weekly.sql": "select * from {{ ref('daily') }}",
    "models/slow.py": "def model(dbt, session):\n    import time\n    time.sleep(600)\n    return None",
    "models/sources.yml": sources_file("chain", "CHAIN", "BLOCKS"),
    CSV: "workflow_name,workflow_schedule,dbt\n"
    "tested,* * * * *,build -s daily+\n"
    f"slow,{YEARLY},run -s slow -t dev\n",
}
_ASSETS = """{ assetNodes { assetKey { path } dependencyKeys { path } isMaterializable
    assetMaterializations(limit: 1) { runId metadataEntries { ... on UrlMetadataEntry { url } } } } }"""


def assets(product):
    return {".".join(node["assetKey"]["path"]): node for node in product.graphql(_ASSETS)["assetNodes"]}


def ended(product, workflow):
    return [slot for slot in product.history(workflow) if slot["ended_at"]]


def start_slow_dbt(product):
    product.fsc("run", "slow")

    def running_dbt():
        family = psutil.Process(product.process.pid).children(recursive=True)
        return next((each for each in family if each.is_running() and "slow" in _words(each)), None)

    return eventually(running_dbt)


def _timestamp(text):
    return datetime.fromisoformat(text).timestamp()


def _words(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


@pytest.fixture(scope="module")
def product(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dbt")
    write_project(folder / "chain", CHAIN)
    write_project(folder / "prices", PRICES)
    write_files(
        folder / "broken", {"target/manifest.json": '{"metadata": ', CSV: CHAIN[CSV].replace("core", "x")}
    )
    configure(folder, ["chain", "prices", "broken"])
    # GitHub's log is what dbt really prints.
    printed = subprocess.check_output([SCRIPTS / "dbt", "run"], cwd=folder / "chain", text=True)
    github = FakeGitHub()
    for name in ("chain", "prices", "broken"):
        github.add_repo(f"acme/{name}")
    github.add_workflow("acme/chain", "core.yml", script=Outcome(duration=1, log=printed))
    with serve(github) as api_url, Webhook() as sink:
        started = Product(folder, api_url, FSC_ALERT_URLS=sink.url)
        started.alerts = sink
        with started.running():
            # After the start, so that the manifest has to be picked up without a restart.
            started.fsc("prepare", "prices")
            eventually(lambda: "prices.main.daily" in assets(started))
            yield started


def test_the_graph_has_an_edge_between_repos_and_check_lists_the_cut(product):
    graph = assets(product)
    checked = product.fsc("check", check=False)

    assert {"path": ["prices", "main", "daily"]} in graph["chain.main.blocks"]["dependencyKeys"]
    assert graph["prices.main.daily"]["dependencyKeys"] == []
    assert "prices.main.daily reads chain.main.blocks, which closes a cycle" in checked.stdout


def test_the_ui_leads_from_a_model_to_its_source_in_another_repo(product):
    with browser_page() as page:
        page.goto(f"{product.url}/assets/chain/main/blocks?view=lineage&lineageScope=upstream")
        page.get_by_text("daily", exact=True).first.click()
        page.wait_for_url("**/assets/prices/main/daily**")


def test_a_run_on_github_materializes_its_models(product):
    product.fsc("run", "core", "--wait")

    [latest] = eventually(lambda: assets(product)["chain.main.blocks"]["assetMaterializations"])

    assert {"url": product.history("core")[-1]["run_url"]} in latest["metadataEntries"]


def test_a_scheduled_slot_is_built_by_a_run_that_stood_by(product):
    def run_that_began_early():
        early = {
            f"/runs/{run['id']}"
            for run in product.dagster_runs("dbt_command")
            if run["endTime"] and 0 < (run["startTime"] or 0) < _timestamp(run["tags"]["fsc/due_at"])
        }
        return next((slot for slot in ended(product, "tested") if slot["run_url"] in early), None)

    slot = eventually(run_that_began_early)

    assert _timestamp(slot["started_at"]) >= _timestamp(slot["due_at"])
    assert "unique_daily_id" in str(slot)


def test_a_native_row_runs_on_its_schedule_and_its_failing_test_alerts(product):
    alert = eventually(
        lambda: next((body for body in product.alerts.bodies if "unique_daily_id" in body), None)
    )
    product.fsc("pause", "tested")
    slot = ended(product, "tested")[0]

    assert slot["state"] == "failed"
    assert "prices.main.weekly" in alert
    assert product.status_of(slot["run_url"].removeprefix("/runs/")) == "FAILURE"
    assert assets(product)["prices.main.daily"]["assetMaterializations"]


def test_a_broken_manifest_alerts(product):
    assert eventually(lambda: any("acme/broken is cut short" in body for body in product.alerts.bodies))


def test_an_asset_of_a_native_repo_is_materialized_from_the_ui(product):
    eventually(lambda: assets(product)["prices.main.daily"]["assetMaterializations"])

    run_id = product.launch("__ASSET_JOB", "dbt", assetSelection=[{"path": ["prices", "main", "weekly"]}])

    eventually(lambda: product.status_of(run_id) in {"SUCCESS", "FAILURE"})
    assert assets(product)["prices.main.weekly"]["assetMaterializations"][0]["runId"] == run_id


def test_a_cancel_stops_dbt(product):
    dbt = start_slow_dbt(product)

    product.fsc("cancel", "slow")

    assert product.history("slow")[-1]["state"] == "cancelled"
    eventually(lambda: not _words(dbt))


def test_a_killed_worker_ends_its_slot_and_takes_dbt_with_it(product):
    dbt = start_slow_dbt(product)

    dbt.parent().kill()

    eventually(lambda: product.history("slow")[-1]["state"] == "failed")
    eventually(lambda: not _words(dbt))
