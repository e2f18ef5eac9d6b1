"""One `fsc dev`, shared by these tests. A test that changes a workflow has that workflow to itself."""

import math
from datetime import datetime

import pytest
import requests

from fsc_orchestration.testing.github import FakeGitHub, Outcome, serve
from fsc_orchestration.times import utc_now
from tests.product.browser import browser_page, other_site
from tests.product.harness import CSV, Product, eventually, write_repo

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
switched,* * * * *,
paused,* * * * *,
repeated,0 0 29 2 *,
guarded,0 0 29 2 *,
"""
HEADER = "workflow_name,workflow_schedule\n"


@pytest.fixture(scope="module")
def github():
    github = FakeGitHub()
    github.add_repo(REPO)
    for name in ("green", "follower", "by-hand", "by_hand", "switched", "paused", "guarded"):
        github.add_workflow(REPO, f"{name}.yml", script=Outcome(duration=1))
    for name in ("red", "repeated"):
        github.add_workflow(REPO, f"{name}.yml", script=Outcome("failure", duration=1))
    github.add_workflow(REPO, "endless.yml", script=Outcome(duration=math.inf))
    github.add_repo(REMOTE)
    github.add_workflow(REMOTE, "nightly.yml", script=Outcome(duration=1))
    github.put_file(REMOTE, ".github/workflows/nightly.yml", "on: workflow_dispatch\n")
    github.put_file(REMOTE, CSV, HEADER + "nightly,0 0 29 2 *\n")
    return github


@pytest.fixture(scope="module")
def product(github, tmp_path_factory):
    folder = tmp_path_factory.mktemp("product")
    write_repo(folder, ROWS, settings=f'[[repo]]\nname = "{REMOTE}"\n[ui]\nhosts = ["fsc.example.com"]')
    with serve(github) as api_url, Product(folder, api_url).running() as product:
        yield product


def ended(product, job):
    return [run for run in product.dagster_runs(job) if run["status"] in {"SUCCESS", "FAILURE", "CANCELED"}]


def test_a_slot_is_dispatched_once_on_the_minute(product, github):
    runs = eventually(lambda: github.runs(REPO, "green.yml"))

    def slots_of_those_runs():
        sent = [slot for slot in product.history("green") if slot["run_id"]][: len(runs)]
        return [slot["run_id"] for slot in sent] == [run.id for run in runs] and sent

    due_times = [datetime.fromisoformat(slot["due_at"]) for slot in eventually(slots_of_those_runs)]
    assert {(due_at.second, due_at.microsecond) for due_at in due_times} == {(0, 0)}
    assert len(set(due_times)) == len(runs)
    assert all(run.created_at >= due_at for run, due_at in zip(runs, due_times, strict=True))


@pytest.mark.parametrize(("workflow", "status"), [("green", "SUCCESS"), ("red", "FAILURE")])
def test_the_dagster_run_ends_with_githubs_conclusion(product, workflow, status):
    run = eventually(lambda: ended(product, f"models__{workflow}"))[0]

    assert run["status"] == status
    assert run["tags"]["dagster/schedule_name"] == f"models__{workflow}"
    assert run["tags"]["dagster/fsc_link"] == next(
        filter(None, (s["run_url"] for s in product.history(workflow)))
    )


def first_paused_slot(product, github, workflow):
    """Wait for the workflow's first slot from now on, which must be paused and start no run."""
    now = utc_now()

    def later_slots():
        return [s for s in product.history(workflow) if datetime.fromisoformat(s["due_at"]) > now]

    slot = eventually(later_slots)[0]
    due_at = datetime.fromisoformat(slot["due_at"])
    assert slot["state"] == "paused"
    assert [run for run in github.runs(REPO, f"{workflow}.yml") if run.created_at >= due_at] == []
    return slot


def test_the_switch_stops_a_schedule(product, github):
    with browser_page() as page:
        page.goto(f"{product.url}/locations/scheduler/schedules/models__switched")
        page.locator("label:has(input[type=checkbox]:checked)").first.click()
        eventually(lambda: product.schedules()["models__switched"]["status"] == "STOPPED")

    assert "the Dagster UI" in first_paused_slot(product, github, "switched")["reason"]


def test_the_command_stops_a_schedule_and_moves_its_switch(product, github):
    product.fsc("pause", "models/paused", "--note", "merging")

    assert "merging" in first_paused_slot(product, github, "paused")["reason"]
    eventually(lambda: product.schedules()["models__paused"]["status"] == "STOPPED")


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


def test_launching_dispatches_for_real(product, github):
    launched = product.launch("models__by_hand")

    eventually(lambda: product.status_of(launched) == "SUCCESS")
    assert [len(github.runs(REPO, file)) for file in ("by_hand.yml", "by-hand.yml")] == [1, 0]
    assert len(product.dagster_runs("models__by_hand")) == 1


def test_re_executing_a_mirrored_run_dispatches_for_real(product, github):
    again = """mutation($id: String!) {
        launchRunReexecution(reexecutionParams: {parentRunId: $id, strategy: ALL_STEPS}) {
            ... on LaunchRunSuccess { run { id } } ... on Error { message } } }"""
    product.fsc("run", "repeated")
    [mirrored] = eventually(lambda: ended(product, "models__repeated"))

    repeated = product.graphql(again, id=mirrored["id"])["launchRunReexecution"]

    eventually(lambda: product.status_of(repeated["run"]["id"]) == "FAILURE")
    assert len(github.runs(REPO, "repeated.yml")) == 2


def test_terminating_cancels_the_github_run(product, github):
    launched = product.launch("models__endless")
    eventually(lambda: "dagster/fsc_link" in product.dagster_runs("models__endless")[0]["tags"])
    product.fsc("run", "endless")
    [mirrored] = eventually(
        lambda: [r for r in product.dagster_runs("models__endless") if r["id"] != launched]
    )
    eventually(lambda: product.status_of(mirrored["id"]) == "STARTED")

    assert {product.terminate(launched), product.terminate(mirrored["id"])} == {"TerminateRunSuccess"}

    eventually(lambda: [r["status"] for r in product.dagster_runs("models__endless")] == ["CANCELED"] * 2)
    eventually(lambda: [run.conclusion for run in github.runs(REPO, "endless.yml")] == ["cancelled"] * 2)


def test_a_row_edited_on_github_takes_effect_without_a_restart(product, github):
    github.put_file(REMOTE, CSV, HEADER + "nightly,* * * * *\n")

    eventually(lambda: product.schedules().get("remote__nightly", {}).get("cronSchedule") == "* * * * *")
    assert eventually(lambda: ended(product, "remote__nightly"))[0]["status"] == "SUCCESS"


def test_another_sites_page_can_neither_dispatch_nor_pause_nor_listen_nor_frame(product, github):
    launch = """mutation { launchRun(executionParams: {selector: {repositoryLocationName: "scheduler",
        repositoryName: "__repository__", jobName: "models__guarded"}}) { __typename } }"""
    switch = product.schedules()["models__guarded"]["id"]
    stop = f'mutation {{ stopRunningSchedule(id: "{switch}") {{ __typename }} }}'
    script = """async ([ui, launch, stop]) => {
        const address = query => `${ui}/graphql?query=${encodeURIComponent(query)}`;
        const load = (tag, src) => new Promise(done => document.body.append(
            Object.assign(document.createElement(tag), {src, onload: done, onerror: done})));
        await load("img", address(launch));
        await fetch(address(stop), {method: "POST", mode: "no-cors"});
        await load("iframe", ui);
        const socket = new WebSocket(`${ui.replace("http", "ws")}/graphql`, "graphql-ws");
        return new Promise(done => socket.onopen = socket.onerror = event => done(event.type));
    }"""

    with browser_page() as page, other_site(product.folder / "site") as address:
        page.goto(address)
        socket = page.evaluate(script, [product.url, launch, stop])
        framed = [frame.url for frame in page.frames if frame.url.startswith(product.url)]
        page.evaluate("ui => { location = ui }", f"{product.url}/runs")
        page.get_by_text("Runs").first.wait_for()

    assert {
        "launched": product.dagster_runs("models__guarded"),
        "switch": product.schedules()["models__guarded"]["status"],
        "socket": socket,
        "framed": framed,
    } == {"launched": [], "switch": "RUNNING", "socket": "error", "framed": []}


@pytest.mark.parametrize(("host", "status"), [("fsc.example.com", 200), ("rebound.example.com", 403)])
def test_the_ui_answers_to_the_names_in_its_settings(product, host, status):
    assert requests.get(f"{product.url}/server_info", headers={"Host": host}).status_code == status
