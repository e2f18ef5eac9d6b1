"""The board in Chromium: finding a cause, staying current, keys, and a phone's width."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from fsc_orchestration.ledger.model import Diagnosis
from fsc_orchestration.testing.github import Outcome
from tests.board.rig import add_tables, board_of, refresh

ERROR = "Database Error in model blocks: Division by zero"


@pytest.fixture
def failing(rig):
    rig.diagnosis = Diagnosis(job="dbt", step="Run dbt", error=ERROR, failed=("blocks",), stale=("balances",))
    rig.schedule("core,0 * * * *", script=Outcome("failure"))
    rig.schedule("ingest,*/30 * * * *", repo="acme/raw")
    rig.run_until("10:01")


def test_a_failures_cause_is_on_the_first_screen_and_its_history_one_click_away(rig, failing, board, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(board)
    wrong = page.get_by_role("region", name="What is wrong")
    expect(wrong.get_by_text(ERROR)).to_be_in_viewport()
    expect(wrong).to_contain_text(re.compile(r"Left stale\s*balances"))
    expect(wrong.get_by_role("link", name="Open the run")).to_have_attribute(
        "href", rig.slots("core")[0].run_url
    )

    wrong.get_by_role("link", name="core").click()
    expect(page.get_by_role("region", name="When it runs")).to_contain_text("Hourly at :00")
    expect(page.get_by_role("region", name="Next slots").locator("time").first).to_have_text("16:30")
    expect(page.get_by_role("region", name="Slots", exact=True)).to_contain_text(
        re.compile(r"15:30\s*failed")
    )
    assert all(url.startswith(board) for url in asked)


def test_a_refresh_shows_news_and_keeps_what_is_open_and_focused(rig, failing, board, page):
    page.clock.install()
    page.goto(f"{board}repos/acme/models/core")
    page.locator("summary").click()
    rig.workflow("core").script = Outcome()
    rig.run_until("11:01", every=30)
    refresh(page)
    expect(page.locator("#pulse")).to_have_text("All is well")
    expect(page.locator("details pre")).to_be_visible()
    expect(page.locator("summary")).to_be_focused()


def test_it_says_when_it_has_lost_the_server_and_when_that_is_back(rig, page):
    rig.schedule("ingest,0 * * * *")
    rig.run_until("10:01")
    page.clock.install()
    with board_of(rig) as board:
        page.goto(board)
        expect(page).to_have_title("All is well · fsc")
        expect(page.locator("footer")).to_contain_text("15:31:00")
        green = page.locator(".headline .icon").evaluate("icon => getComputedStyle(icon).stroke")
    refresh(page)
    expect(page.get_by_role("alert")).to_contain_text(re.compile("does not answer.*15:31:00", re.DOTALL))
    expect(page).to_have_title("No answer · fsc")
    expect(page.locator(".headline .icon")).not_to_have_css("stroke", green)

    with board_of(rig, port=urlsplit(board).port):
        refresh(page)
        expect(page.get_by_role("alert")).to_be_hidden()
        expect(page.locator(".headline .icon")).to_have_css("stroke", green)


def test_keys_search_and_open_a_workflow(failing, board, page):
    page.goto(board)
    expect(page.locator("footer")).to_contain_text("15:31:00")
    page.keyboard.type("/raw ing\n")
    page.wait_for_url(f"{board}schedules?q=raw+ing")
    page.keyboard.type("j\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("ingest")


def test_users_text_stays_text_and_no_page_is_wider_than_a_phone(rig, board, page):
    markup = f"<img src=x onerror=alert(1)>`<b>{'W' * 80}</b>`"
    rig.diagnosis = Diagnosis(job=markup, error=markup, failed=(markup,))
    rig.schedule(f"core,0 * * * *,mode={markup}", f"{'long' * 20},0 * * * *,", columns="inputs")
    rig.workflow("core").script, rig.workflow("core").inputs = Outcome("failure"), {"mode": {}}
    rig.run_until("10:01")
    rig.flip("*/*/long*", on=False, by=markup, note=markup)
    add_tables(rig, "core", markup, failed=markup)
    page.set_viewport_size({"width": 390, "height": 800})
    for address in ("", "schedules", "tables", "day", "repos/acme/models", "repos/acme/models/core"):
        page.goto(board + address)
        expect(page.locator("footer")).to_contain_text("15:31")
        expect(page.locator("main")).to_contain_text("<img src=x onerror=alert(1)>")
        assert page.locator("img, b").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 390, address
