"""One `fsc dev`, from its first minute to Ctrl-C. The tests run in order, and build on one another."""

import json
import math
import shutil
from datetime import datetime, timedelta

import pytest

from fsc_orchestration.testing.github import FakeGitHub, Outcome, serve
from fsc_orchestration.times import utc_now
from tests.product.browser import browser_page
from tests.product.harness import CSV, Product, eventually, selector, write_repo

REPO, REMOTE = "acme/models", "acme/remote"
ROWS = """\
workflow_name,workflow_schedule,after
green,* * * * *,
red,* * * * *,
follower,,green
by-hand,0 0 29 2 *,
by_hand,0 0 29 2 *,
endless,0 0 29 2 *,
mistaken,17 47 * * *,
"""
HEADER = "workflow_name,workflow_schedule\n"


@pytest.fixture(scope="module")
def github():
    github = FakeGitHub()
    github.add_repo(REPO)
    for name in ("green", "follower", "by-hand", "by_hand"):
        github.add_workflow(REPO, f"{name}.yml", script=Outcome(duration=1))
    github.add_workflow(REPO, "red.yml", script=Outcome("failure", duration=1))
    github.add_workflow(REPO, "endless.yml", script=Outcome(duration=math.inf))
    github.add_repo(REMOTE)
    github.add_workflow(REMOTE, "nightly.yml", script=Outcome(duration=1))
    github.put_file(REMOTE, ".github/workflows/nightly.yml", "on: workflow_dispatch\n")
    github.put_file(REMOTE, CSV, HEADER + "nightly,0 0 29 2 *\n")
    return github


@pytest.fixture(scope="module")
def product(github, tmp_path_factory):
    folder = tmp_path_factory.mktemp("product")
    write_repo(folder, ROWS, settings=f'[[repo]]\nname = "{REMOTE}"')
    with serve(github) as api_url, Product(folder, api_url).running() as product:
        yield product


def ended(product, job):
    return [run for run in product.dagster_runs(job) if run["status"] in {"SUCCESS", "FAILURE", "CANCELED"}]


def terminate(product, run_id):
    query = "mutation($id: String!) { terminateRun(runId: $id) { __typename } }"
    return product.graphql(query, id=run_id)["terminateRun"]["__typename"]


def test_a_slot_is_dispatched_once_on_the_minute(product, github):
    eventually(lambda: ended(product, "models__green"))

    slot = product.history("green")[0]
    due_at = datetime.fromisoformat(slot["due_at"])
    same_minute = [r for r in github.runs(REPO, "green.yml") if r.created_at < due_at + timedelta(minutes=1)]
    assert (due_at.second, due_at.microsecond) == (0, 0)
    assert [run.id for run in same_minute] == [slot["run_id"]]
    assert same_minute[0].created_at >= due_at


@pytest.mark.parametrize(("workflow", "status"), [("green", "SUCCESS"), ("red", "FAILURE")])
def test_the_dagster_run_ends_with_githubs_conclusion(product, workflow, status):
    run = eventually(lambda: ended(product, f"models__{workflow}"))[0]

    assert run["status"] == status
    assert run["tags"]["dagster/schedule_name"] == f"models__{workflow}"
    assert run["tags"]["fsc/link"] == product.history(workflow)[0]["run_url"]


def test_the_switch_and_the_command_each_stop_a_schedule(product, github):
    github.put_file(REMOTE, CSV, HEADER + "nightly,* * * * *\n")
    product.fsc("pause", "models/red", "--note", "merging")
    with browser_page() as page:
        page.goto(f"{product.url}/locations/scheduler/schedules/models__green")
        page.locator("label:has(input[type=checkbox]:checked)").first.click()
        eventually(lambda: product.schedules()["models__green"]["status"] == "STOPPED")
    off_at = utc_now()

    def next_slot(workflow):
        return [s for s in product.history(workflow) if datetime.fromisoformat(s["due_at"]) > off_at][:1]

    [green], [red] = eventually(lambda: next_slot("green")), eventually(lambda: next_slot("red"))
    assert (green["state"], red["state"]) == ("paused", "paused")
    assert "the Dagster UI" in green["reason"]
    assert "merging" in red["reason"]
    assert product.schedules()["models__red"]["status"] == "STOPPED"
    assert github.runs(REPO, "green.yml")[-1].created_at < datetime.fromisoformat(green["due_at"])


def test_assets_show_success_order_health_and_bad_rows(product):
    query = """query($key: AssetKeyInput!) { assetNodeOrError(assetKey: $key) { ... on AssetNode {
        groupName description dependencyKeys { path }
        assetMaterializations(limit: 1) { metadataEntries { label } }
        assetChecksOrError { ... on AssetChecks { checks {
            executionForLatestMaterialization { status } } } } } } }"""

    def asset(*path):
        return product.graphql(query, key={"path": path})["assetNodeOrError"]

    def check(*path):
        return asset(*path)["assetChecksOrError"]["checks"][0]["executionForLatestMaterialization"]

    [made] = eventually(lambda: asset("github", "acme", "models", "follower")["assetMaterializations"])
    follower = asset("github", "acme", "models", "follower")
    csv = ("schedules", "acme", "models", "github_actions__workflows")
    assert {"link", "lag (s)", "duration (s)"} <= {entry["label"] for entry in made["metadataEntries"]}
    assert follower["groupName"] == "acme_models"
    assert follower["dependencyKeys"] == [{"path": ["github", "acme", "models", "green"]}]
    assert asset("github", "acme", "models", "red")["assetMaterializations"] == []
    assert "github_actions__workflows.csv:8" in asset(*csv)["description"]
    assert eventually(lambda: check(*csv)) == {"status": "FAILED"}


def test_launching_and_re_executing_dispatch_for_real(product, github):
    again = """mutation($id: String!) {
        launchRunReexecution(reexecutionParams: {parentRunId: $id, strategy: ALL_STEPS}) {
            ... on LaunchRunSuccess { run { id } } ... on Error { message } } }"""
    red_runs = len(github.runs(REPO, "red.yml"))

    launched = product.launch("models__by_hand")
    repeated = product.graphql(again, id=ended(product, "models__red")[0]["id"])["launchRunReexecution"]

    eventually(lambda: product.status_of(launched) == "SUCCESS")
    eventually(lambda: product.status_of(repeated["run"]["id"]) == "FAILURE")
    assert [len(github.runs(REPO, file)) for file in ("by_hand.yml", "by-hand.yml")] == [1, 0]
    assert len(github.runs(REPO, "red.yml")) == red_runs + 1
    assert len(product.dagster_runs("models__by_hand")) == 1


def test_terminating_cancels_the_github_run(product, github):
    launched = product.launch("models__endless")
    eventually(lambda: "fsc/link" in product.dagster_runs("models__endless")[0]["tags"])
    product.fsc("run", "endless")
    [mirrored] = eventually(
        lambda: [r for r in product.dagster_runs("models__endless") if r["id"] != launched]
    )
    eventually(lambda: product.status_of(mirrored["id"]) == "STARTED")

    assert {terminate(product, launched), terminate(product, mirrored["id"])} == {"TerminateRunSuccess"}

    eventually(lambda: [r["status"] for r in product.dagster_runs("models__endless")] == ["CANCELED"] * 2)
    eventually(lambda: [run.conclusion for run in github.runs(REPO, "endless.yml")] == ["cancelled"] * 2)


def test_a_row_edited_on_github_takes_effect_without_a_restart(product, github):
    github.put_file(REMOTE, CSV, HEADER + "nightly,* * * * *\n")

    eventually(lambda: product.schedules().get("remote__nightly", {}).get("cronSchedule") == "* * * * *")
    assert eventually(lambda: ended(product, "remote__nightly"))[0]["status"] == "SUCCESS"


def test_ctrl_c_leaves_no_process_and_no_secret(product):
    assert product.stop() == []

    written = [product.log, *(file for file in (product.folder / ".fsc").rglob("*") if file.is_file())]
    assert product.process.returncode == 0
    assert [file for file in written if b"test-token" in file.read_bytes()] == []
    assert "nobody will be told" in product.log.read_text()
    assert (product.folder / ".fsc/.gitignore").read_text() == "*\n"


def test_pauses_outlast_a_lost_dagster_home_and_a_cron_edit(product):
    shutil.rmtree(product.folder / ".fsc/dagster")
    (product.folder / "repo" / CSV).write_text(ROWS.replace("red,* * * * *", "red,*/2 * * * *"))
    product.fsc("pause", "by_hand")
    product.start()

    def stopped():
        return {name for name, schedule in product.schedules().items() if schedule["status"] == "STOPPED"}

    eventually(lambda: stopped() == {"models__green", "models__red", "models__by_hand"})
    on = """mutation($it: ScheduleSelector!) { startSchedule(scheduleSelector: $it) { __typename } }"""
    product.graphql(on, it=selector(scheduleName="models__by_hand"))
    product.fsc("resume", "green")

    eventually(lambda: stopped() == {"models__red"})
    status = ("status", "by_hand", "--json")
    eventually(lambda: json.loads(product.fsc(*status, check=False).stdout)["schedules"][0]["is_on"])
