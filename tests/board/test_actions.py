"""Every action, done in Chromium and followed through the scheduler to the stand-in for GitHub."""

import re
from dataclasses import replace

import pytest
import requests
from playwright.sync_api import expect

from fsc_orchestration.ledger import pauses
from fsc_orchestration.ledger.model import State
from fsc_orchestration.links import UiSettings
from fsc_orchestration.testing.github import Outcome
from tests.board.rig import add_tables, board_of, headline, read, refresh

WORKFLOW = """
on:
  workflow_dispatch:
    inputs:
      mode: {type: choice, options: [incremental, full], default: incremental}
      select: {required: true}
      threads: {default: "4"}
"""
INPUTS = {"mode": {"options": ["incremental", "full"]}, "select": {"required": True}, "threads": {}}


@pytest.fixture
def core(rig, board):
    """The address of a workflow with inputs, beside another. Both ran at 10:00."""
    rig.schedule("core,0 * * * *,select=core", columns="inputs", inputs=INPUTS)
    rig.schedule("core,0 * * * *,select=core", "ingest,0 * * * *,", columns="inputs")
    (rig.folder / "acme/models/.github/workflows/core.yml").write_text(WORKFLOW)
    rig.run_until("10:01")
    return f"{board}repos/acme/models/core"


def open_form(page, address, button):
    page.goto(address)
    expect(page.locator("footer")).to_contain_text("Asia/")
    page.get_by_role("link", name=button, exact=True).first.click()


def send(page, button, by="on-call"):
    page.get_by_label("Your name").fill(by)
    page.get_by_role("button", name=button, exact=True).click()


def post(board, verb, headers=None, **fields):
    return requests.post(board + verb, {"by": "on-call", "count": 1} | fields, headers=headers)


def pause_log(rig):
    with rig.ledger.read() as db:
        return [change for change in pauses.read(db).log if change.action is pauses.Action.PAUSE]


def test_pausing_a_repo_says_what_it_touches_and_a_resume_restores_what_was_there(rig, board, core, page):
    add_tables(rig, "core", "blocks")
    rig.flip("acme/models/ingest", on=False, note="Mending its source")
    page.clock.install()
    open_form(page, f"{board}repos/acme/models", "Pause")
    expect(page.locator("main")).to_contain_text(re.compile(r"1 table will go stale: analytics.main.blocks"))
    page.get_by_label("Note").fill("Merging the big")
    rig.run_until("10:02")
    refresh(page)
    expect(page.locator("footer")).to_contain_text("15:32:00")
    page.keyboard.type(" refactor")
    page.get_by_label("Such as 2h").fill("2")
    send(page, "Pause 2 schedules")
    expect(page.get_by_role("alert").last).to_contain_text('"2" is not a duration')
    page.get_by_label("Such as 2h").fill("3h")
    page.get_by_role("button", name="Pause 2 schedules").click()

    expect(page.get_by_role("region", name="Paused")).to_contain_text(
        re.compile(r"Merging the big refactor\s*By on-call \(on the board\) 0s ago,\s*until 18:32")
    )
    rig.run_until("11:01", every=30)
    assert rig.states("core") == [State.SUCCEEDED, State.PAUSED]

    open_form(page, board, "Resume")
    expect(page.get_by_label("Your name")).to_have_value("on-call")
    send(page, "Resume 2 schedules")
    expect(page.get_by_role("status")).to_contain_text("Still paused: acme/models/ingest")
    rig.run_until("12:01", every=30)
    assert [rig.states(name)[-1] for name in ("core", "ingest")] == [State.SUCCEEDED, State.PAUSED]


def test_a_window_is_planned_in_the_viewers_zone_and_shows_on_the_coming_day(rig, board, core, page):
    open_form(page, core, "Pause")
    page.get_by_label("From").fill("2027-01-04T17:00")
    page.get_by_label("Such as 2h").fill("2h")
    send(page, "Pause 1 schedule")
    expect(page.get_by_role("region", name="Next slots").get_by_text("will not run")).to_have_count(2)
    [made] = pause_log(rig)
    assert (made.starts_at, made.until) == (rig.at("11:30"), rig.at("13:30"))

    page.get_by_role("link", name="Coming day").click()
    assert [cell.get_attribute("title") for cell in page.locator("a.held").all()] == [
        "17:30: 1, and 1 paused",
        "18:30: 1, and 1 paused",
    ]
    page.get_by_role("link", name="Call off").click()
    send(page, "Resume 1 schedule")
    expect(page.get_by_role("status")).to_contain_text("Called off")
    assert "pauses will skip" not in read(f"{board}day")


def test_a_run_has_a_field_for_each_of_the_workflows_inputs_and_can_be_cancelled(rig, core, page):
    rig.workflow("core").script = Outcome(duration=3600)
    open_form(page, core, "Run")
    expect(page.get_by_label("threads")).to_have_value("4")
    page.get_by_label("mode").select_option("full")
    send(page, "Run now")
    expect(page.get_by_role("status")).to_contain_text("select=core; mode=full")
    rig.run_for(seconds=30)
    assert rig.runs("core")[-1].inputs == {"select": "core", "mode": "full"}

    open_form(page, core, "Cancel runs")
    send(page, "Cancel what is ticked")
    expect(page.get_by_role("status")).to_have_text("Asked for 1 run to be cancelled.")
    rig.run_for(seconds=60)
    last = rig.slots("core")[-1]
    assert (last.state, last.cancelled_by) == (State.CANCELLED, "on-call (on the board)")


def test_a_run_with_the_form_left_as_it_is_mends_the_failed_row(rig, board, core, page):
    rig.workflow("core").script = Outcome("failure")
    rig.run_until("11:01", every=30)
    assert headline(board) == "1 schedule needs attention"
    rig.workflow("core").script = Outcome()
    open_form(page, core, "Run")
    send(page, "Run now")
    expect(page.get_by_role("status")).to_be_visible()
    rig.run_for(seconds=60)
    assert headline(board) == "All is well"


def test_a_backfill_says_what_it_would_run_and_then_runs_that(rig, board, core, page):
    rig.flip("acme/models/core", on=False)
    rig.run_until("13:01", every=60)
    rig.flip("acme/models/core", on=True)
    open_form(page, core, "Backfill")
    page.get_by_label("From").fill("2027-01-04T15:00")
    page.get_by_label("Up to").fill("2027-01-04T18:00")
    page.get_by_role("button", name="Show what would run").click()
    expect(page.get_by_role("status")).to_contain_text(re.compile("2 slots of .* [(]1 had succeeded[)]"))
    assert len(rig.slots("core")) == 4
    send(page, "Start 2 runs")
    expect(page.get_by_role("status")).to_contain_text("Planned 2 runs")
    assert "has 2 slots left" in read(board)
    rig.run_for(minutes=5)
    redone = [(slot.due_at, slot.state) for slot in rig.slots("core") if slot.is_backfill]
    assert redone == [(rig.at("11:00"), State.SUCCEEDED), (rig.at("12:00"), State.SUCCEEDED)]


def test_cancelling_stops_the_rest_of_a_backfill(rig, board, core):
    assert post(board, "backfill", name="ingest", count=3, **{"from": "2027-01-04T07:00"}).ok
    assert "3 slots that a backfill has yet to start" in read(f"{board}cancel?name=ingest")
    assert "Cancelled 3 slots" in post(board, "cancel", name="ingest", backfill="on").text
    rig.run_for(minutes=1)
    assert len(rig.runs("ingest")) == 1


def test_a_form_that_is_sent_twice_acts_once(rig, board, core):
    for _ in range(2):
        assert "Asked for a run" in post(board, "run", name="ingest", receipt="same").text
    assert len(rig.slots("ingest")) == 2


@pytest.mark.parametrize(
    ("verb", "fields", "said"),
    [
        pytest.param("pause", {"name": "*"}, "now comes to 2 schedules", id="wider than the form said"),
        ("pause", {"name": "core", "by": " "}, "Give your name"),
        ("pause", {"name": "core", "for": "0"}, "no length"),
        ("pause", {"name": "core", "from": "soon"}, "is not a time"),
        ("pause", {"name": "core", "note": "x" * 1001}, "longer than 1,000"),
        ("pause", {"name": "cores"}, "Did you mean core?"),
        ("run", {"name": "*"}, "one workflow at a time"),
        ("run", {"name": "core", "input.mode": "fast"}, "fast"),
        ("run", {"name": "core", "row": "gone"}, "has been edited or removed"),
        ("backfill", {"name": "core", "from": "2027-01-04T07:00"}, "now comes to 3 slots"),
    ],
)
def test_a_mistake_changes_nothing(rig, board, core, verb, fields, said):
    reply = post(board, verb, **fields)
    assert reply.status_code == 400
    assert said in reply.text
    assert (pause_log(rig), len(rig.slots())) == ([], 2)


def test_without_a_scheduler_it_pauses_but_offers_no_run(rig, board, core):
    rig.down_until("10:10")
    assert re.findall(r"/fsc/(\w+)\?name", requests.get(core).text) == ["pause"]
    assert "use <code>fsc run</code>" in post(board, "run", name="core").text
    assert post(board, "pause", name="core").ok
    assert (len(pause_log(rig)), len(rig.slots())) == (1, 2)


def test_what_was_typed_outlasts_a_ledger_that_cannot_be_read(rig, board, core, page):
    open_form(page, core, "Pause")
    page.get_by_label("Note").fill("A long story")
    with rig.ledger.write() as db:
        db.exec_driver_sql("ALTER TABLE fsc_heartbeats RENAME TO away")
    send(page, "Pause 1 schedule")
    expect(page.get_by_role("heading", level=1)).to_have_text("Health is unknown")
    with rig.ledger.write() as db:
        db.exec_driver_sql("ALTER TABLE away RENAME TO fsc_heartbeats")
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_role("region", name="Paused")).to_contain_text("A long story")


@pytest.mark.parametrize("verb", ["pause", "resume", "run", "cancel", "backfill"])
def test_a_read_only_board_and_another_sites_page_change_nothing(rig, board, core, verb):
    assert post(board, verb, {"Origin": "http://other.example.com"}, name="core").status_code == 403
    with board_of(rig, read_only=True) as read_only:
        assert post(read_only, verb, name="core").status_code == 403
        assert f"/{verb}?" not in requests.get(f"{read_only}repos/acme/models/core").text
    assert (pause_log(rig), len(rig.slots())) == ([], 2)


@pytest.mark.parametrize(
    ("header", "author"), [("X-User", "zoë@example.com"), (None, "on-call (on the board)")]
)
def test_a_proxys_header_names_the_author_only_if_it_is_configured(rig, core, header, author):
    rig.config = replace(rig.config, ui=UiSettings(user_header=header))
    with board_of(rig) as board:
        post(board, "pause", {"X-User": "zoë@example.com".encode()}, name="core")
    assert [change.made_by for change in pause_log(rig)] == [author]
