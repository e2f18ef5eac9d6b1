"""What a person on call sees in Dagster, at 1280 px. Each test has its own workflows, or puts all back."""

import json
import math
import re
import time
from datetime import datetime
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from fsc_orchestration.defs.asset_keys import step_name
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.testing.github import Outcome, serve
from fsc_orchestration.times import utc_now
from tests.product.browser import browser_page
from tests.product.harness import PATIENCE, Product, eventually, fake_github, write_repo

REPO, LONG = "acme/models", "dbt_run_streamline_decoded_logs_history"
LOG = "12:00:01  Database Error in model orders (models/orders.sql)\n12:00:01    invalid identifier 'AMOUNT'"
QUICK, ENDLESS, BROKEN = Outcome(duration=0), Outcome(duration=math.inf), Outcome("failure", 0, 0, LOG)
SCRIPTS = {
    **dict.fromkeys([LONG, "steady", "leader", "held", "reset", "fickle", "tuned", "rowless"], QUICK),
    **dict.fromkeys(["minutely", "follower", "unused", "nightly"], QUICK),
    **dict.fromkeys(["stubborn", "survivor"], ENDLESS),
    "broken": BROKEN,
}
BY_HAND = [LONG, "steady", "leader", "held", "reset", "fickle", "tuned", "stubborn", "survivor", "broken"]
ROWS = "\n".join(
    [
        "workflow_name,workflow_schedule,after,enabled",
        "minutely,* * * * *,,",
        "follower,,leader,",
        "unused,0 0 29 2 *,,false",
        *(f"{name},0 0 29 2 *,," for name in [*BY_HAND, "nigthly"]),
    ]
)
WORKFLOW = "on: {workflow_dispatch: {inputs: {mode: {type: choice, options: [fast, full]}}}}\n"


@pytest.fixture(scope="module")
def github():
    github = fake_github({name: script for name, script in SCRIPTS.items() if name != "rowless"})
    github.add_workflow(REPO, "rowless.yml", script=QUICK, inputs={"mode": {}})
    return github


@pytest.fixture(scope="module")
def product(github, tmp_path_factory):
    write_repo(folder := tmp_path_factory.mktemp("screens"), ROWS)
    (files := folder / "repo/.github/workflows").mkdir(parents=True)
    for name in SCRIPTS:
        (files / f"{name}.yml").write_text(WORKFLOW)
    with serve(github) as api_url, Product(folder, api_url).running() as product:
        yield product


@pytest.fixture(scope="module")
def page():
    expect.set_options(timeout=PATIENCE * 1000)
    with browser_page(width=1280) as page:
        yield page


@pytest.fixture(autouse=True)
def blank_afterwards(page):
    """An open page goes on polling and drawing."""
    yield
    page.goto("about:blank")


def statuses(product, workflow):
    return [run["status"] for run in product.dagster_runs(f"models__{workflow}")]


def run_to_end(product, workflow):
    count = len(statuses(product, workflow))
    product.fsc("run", workflow, check=False)
    eventually(lambda: set(statuses(product, workflow)[count:]) & {"SUCCESS", "FAILURE"})


def switch(product, name):
    """Whether a schedule or sensor is on, and what its latest tick says."""
    query = """query($it: InstigationSelector!) { instigationStateOrError(instigationSelector: $it) {
        ... on InstigationState { status ticks(limit: 1) { skipReason } } } }"""
    selector = {"repositoryLocationName": "scheduler", "repositoryName": "__repository__", "name": name}
    state = product.graphql(query, it=selector)["instigationStateOrError"]
    return state.get("status") == "RUNNING", "".join(t["skipReason"] or "" for t in state.get("ticks", []))


def click_switch(page, product, path, *, to):
    page.goto(f"{product.url}/locations/scheduler/{path}")
    page.locator(
        f"label:has(input[type=checkbox]:enabled{':not(:checked)' if to else ':checked'})"
    ).first.click()


def expect_latest_tick_to_say(page, product, path, text):
    eventually(lambda: text in switch(product, path.partition("/")[2])[1])
    page.goto(f"{product.url}/locations/scheduler/{path}")
    page.get_by_text("0 runs requested").first.hover()
    expect(page.get_by_text(text).first).to_be_visible()


def check_status(product, workflow):
    query = """query($key: AssetKeyInput!) { assetNodeOrError(assetKey: $key) { ... on AssetNode {
        assetChecksOrError { ... on AssetChecks { checks {
            executionForLatestMaterialization { status evaluation { description } } } } } } } }"""
    node = product.graphql(query, key={"path": ["github", *REPO.split("/"), workflow]})["assetNodeOrError"]
    return json.dumps(node["assetChecksOrError"]["checks"][0])


def test_a_refused_terminate_is_not_shown_as_a_cancel(product, github, page):
    run_id = product.launch("models__stubborn")
    [run] = eventually(lambda: github.runs(REPO, "stubborn.yml"))
    github.read_only.add("test-token")
    try:
        page.goto(f"{product.url}/runs/{run_id}")
        page.get_by_role("button", name="Terminate").click()
        page.get_by_role("button", name="Terminate 1 run").click()
        expect(page.get_by_text("The run goes on. It could not be cancelled.")).to_be_attached()
        assert statuses(product, "stubborn") == ["STARTED"]
        github.finish(run.id)
    finally:
        github.read_only.clear()

    eventually(lambda: statuses(product, "stubborn") == ["SUCCESS"])


def test_a_restart_neither_fails_nor_doubles_a_launched_run(product, github, page):
    run_id = product.launch("models__survivor")
    eventually(lambda: "dagster/fsc_link" in product.dagster_runs("models__survivor")[0]["tags"])
    page.goto("about:blank")
    product.stop()
    product.start()
    assert statuses(product, "survivor") == ["STARTED"]

    github.finish(github.runs(REPO, "survivor.yml")[0].id)

    eventually(lambda: statuses(product, "survivor") == ["SUCCESS"])
    page.goto(f"{product.url}/runs/{run_id}")
    expect(page.get_by_text("RUN_SUCCESS")).to_be_visible()
    expect(page.get_by_text("STEP_FAILURE")).to_have_count(0)


def test_a_launched_run_that_fails_shows_dbts_error_and_not_our_stack(product, page):
    page.goto(f"{product.url}/runs/{product.launch('models__broken')}")

    error = page.get_by_text("invalid identifier 'AMOUNT'").first
    expect(error).to_be_visible()
    expect(page.get_by_text("Step: Run dbt").first).to_be_visible()
    expect(page.get_by_text(re.compile(r"Stack Trace|\.py\", line"))).to_have_count(0)


def test_a_workflow_that_keeps_succeeding_is_shown_as_checked(product, page):
    for _ in range(2):
        run_to_end(product, "steady")

    eventually(lambda: "Healthy." in check_status(product, "steady"))
    page.goto(f"{product.url}/assets/github/{REPO}/steady?view=checks")
    expect(page.get_by_text("Healthy.").first).to_be_visible()
    expect(page.get_by_text("Not evaluated")).to_have_count(0)


def test_a_failed_workflow_stays_red_in_a_pause(product, github, page):
    run_to_end(product, "fickle")
    github.repos_by_name[REPO].workflows["fickle.yml"].script = BROKEN
    run_to_end(product, "fickle")
    product.fsc("pause", "fickle", "--note", "mending")

    eventually(lambda: "mending" in check_status(product, "fickle"))
    assert "FAILED" in check_status(product, "fickle")
    page.goto(f"{product.url}/assets/github/{REPO}")
    expect(page.locator("body")).to_contain_text(re.compile(r"/fickle at [^:]*acme_models\s*Failed"))


def test_a_pause_shows_who_why_and_until_when(product, page):
    product.fsc("pause", "held", "--note", "merging <b>it</b>", "--for", "2h")

    expect_latest_tick_to_say(page, product, "schedules/models__held", "merging <b>it</b>")
    page.goto(f"{product.url}/assets/github/{REPO}/held")
    expect(page.get_by_text(re.compile(r"Paused by .+ until .+: merging <b>it</b>"))).to_be_visible()


def test_a_switch_that_goes_back_says_why(product, page):
    click_switch(page, product, "schedules/models__unused", to=True)
    expect_latest_tick_to_say(page, product, "schedules/models__unused", "enabled set to false")

    product.fsc("pause", "reset")
    eventually(lambda: "Paused by" in switch(product, "models__reset")[1])
    page.goto(f"{product.url}/locations/scheduler/schedules/models__reset")
    page.get_by_role("button", name="Reset schedule status").click()
    expect_latest_tick_to_say(page, product, "schedules/models__reset", "a reset neither pauses nor resumes")


def test_a_repos_switch_stops_an_after_workflow_whose_tick_says_so(product, page):
    click_switch(page, product, "sensors/repo_acme_models", to=False)
    eventually(lambda: "Switched off" in switch(product, "models__follower")[1])
    product.fsc("run", "leader")

    assert eventually(lambda: product.history("follower"))
    eventually(lambda: product.history("follower")[-1]["state"] == "paused")
    eventually(lambda: switch(product, "models__follower")[1].startswith("Paused"))
    expect_latest_tick_to_say(page, product, "sensors/models__follower", "Paused by the Dagster UI")
    click_switch(page, product, "sensors/repo_acme_models", to=True)
    eventually(lambda: switch(product, "models__follower")[0])


def test_stop_all_and_start_all_replay_nothing(product, github, page):
    def for_all(verb):
        page.goto(f"{product.url}/automation")
        page.get_by_text("models__follower").wait_for()
        page.get_by_text("Select all").click()
        page.get_by_role("button", name="Actions").click()
        page.get_by_role("menuitem", name=verb).click()
        page.get_by_role("dialog").get_by_role("button", name=verb).click()
        page.get_by_role("dialog").get_by_role("button", name="Done", exact=True).wait_for()
        return switch(product, "models__minutely")[0] == (verb == "Start")

    # On a busy machine the dialog can end with only some stopped, and a person would go again.
    assert any(for_all("Stop") for _ in range(3))
    stopped_at = utc_now()
    page.goto("about:blank")
    time.sleep(62 - time.time() % 60)
    assert any(for_all("Start") for _ in range(3))

    def stopped_slots():
        return [s for s in product.history("minutely") if datetime.fromisoformat(s["due_at"]) > stopped_at]

    slot = min(eventually(stopped_slots), key=lambda slot: slot["due_at"])
    assert (slot["state"], slot["run_id"]) == ("paused", None)
    product.wait_for_ticks()
    eventually(lambda: switch(product, "models__minutely")[0] and not switch(product, "models__unused")[0])


def test_a_misspelt_name_is_shown_with_its_fix_in_view(product, page):
    query = """query($key: AssetKeyInput!) { assetNodeOrError(assetKey: $key) {
        ... on AssetNode { description } } }"""
    path = ["schedules", *REPO.split("/"), "github_actions__workflows"]
    eventually(lambda: "nightly.yml" in json.dumps(product.graphql(query, key={"path": path})))

    page.goto(f"{product.url}/assets/{'/'.join(path)}")

    fix = page.locator("pre", has_text='Did you mean "nightly.yml"?')
    expect(fix).to_be_in_viewport(ratio=1)
    assert fix.evaluate("it => it.scrollWidth <= it.clientWidth")


def test_the_list_of_runs_tells_workflows_apart_in_short_rows(product, page):
    run_to_end(product, LONG)

    page.goto(f"{product.url}/runs")

    tag = page.get_by_text("wf: …oded_logs_history")
    expect(tag.first).to_be_in_viewport(ratio=1)
    assert page.locator("[data-index]", has=tag).first.bounding_box()["height"] < 100


def launch_from_launchpad(page, product, job, config):
    page.goto(
        f"{product.url}/locations/scheduler/jobs/{job}/playground/setup?config={quote(json.dumps(config))}"
    )
    page.get_by_role("button", name="Launch Run").click()
    page.wait_for_url("**/runs/*")


def test_the_launchpad_checks_inputs_against_the_workflow_file(product, github, page):
    step = step_name(Key(REPO, "tuned"))

    launch_from_launchpad(page, product, "models__tuned", {"ops": {step: {"config": {"inputs": {"mod": 1}}}}})

    expect(page.get_by_text('Did you mean "mode"?').first).to_be_visible()
    assert github.runs(REPO, "tuned.yml") == []


def test_the_launchpad_runs_a_workflow_that_has_no_row(product, github, page):
    config = {"workflow": "rowless", "inputs": {"mode": "full"}}

    launch_from_launchpad(page, product, "run_any_workflow", {"ops": {"workflow": {"config": config}}})

    expect(page.get_by_text("RUN_SUCCESS")).to_be_visible()
    assert [run.inputs for run in github.runs(REPO, "rowless.yml")] == [{"mode": "full"}]


def test_launching_several_assets_passes_over_a_disabled_row(product, github):
    assets = [{"path": ["github", *REPO.split("/"), name]} for name in ("unused", LONG)]

    run_id = product.launch("__ASSET_JOB", assetSelection=assets, assetCheckSelection=[])

    eventually(lambda: product.status_of(run_id) == "SUCCESS")
    assert (github.runs(REPO, "unused.yml"), bool(github.runs(REPO, f"{LONG}.yml"))) == ([], True)
