"""What the pages say, read over HTTP from a board on the real scheduler's ledger."""

import re
import subprocess
from html import unescape
from urllib.parse import urljoin
from uuid import UUID

import psutil
import pytest
import requests

from fsc_orchestration.config import load_config
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger.model import Diagnosis
from fsc_orchestration.links import UiSettings
from fsc_orchestration.testing.github import Outcome
from tests.board.rig import add_tables, board_of, headline, read
from tests.health.watched import WatchedRig
from tests.health.webhook import Webhook
from tests.product.harness import Product, eventually
from tests.servers import postgres

FAILS = Outcome("failure")


def test_all_is_well_only_once_something_has_worked(rig, board):
    rig.tick()
    assert headline(board) == "No schedule is switched on"
    rig.schedule("ingest,0 * * * *")
    assert headline(board) == "Waiting for the first results"
    rig.run_until("10:01")
    assert headline(board) == "All is well"
    rig.flip(on=False)
    assert headline(board) == "No schedule is switched on"


def test_without_a_scheduler_nothing_is_green(rig, board):
    rig.schedule("ingest,0 * * * *")
    rig.run_until("10:01")
    rig.down_until("10:03:00")
    assert headline(board) == "All is well"
    rig.down_until("10:03:01")
    assert headline(board) == "The scheduler is not running"
    assert "1 ok when last seen" in read(board)


def test_a_rerun_does_not_turn_an_open_incident_green(rig, board):
    rig.schedule(
        "ingest,0 * * * *", script=lambda _, attempt: FAILS if attempt == 1 else Outcome(duration=300)
    )
    rig.run_until("10:01")
    assert headline(board) == "1 schedule needs attention"
    rig.scheduler.github.rerun_failed_jobs("acme/models", rig.runs()[0].id)
    while not rig.open_slots():
        rig.run_for(seconds=30)
    assert headline(board) == "1 incident still open"
    rig.run_for(minutes=6)
    assert headline(board) == "All is well"
    assert "Attempt 1: failure after 2s." in read(f"{board}repos/acme/models/ingest")


def test_a_broken_csv_shows_with_its_line(rig, board):
    rig.schedule("ingest,0 * * * *", "core,17 47 * * *")
    rig.run_until("10:01")
    assert headline(board) == "1 wider problem needs attention"
    for page in ("", "repos/acme/models"):
        assert re.search(r"csv:3: .* has hour 47", read(board + page))


def test_a_storm_is_folded_into_its_causes(rig, board):
    rig.schedule(*(f"run_{n},{n} 10 * * *" for n in range(5)), script=FAILS)
    for n in range(5):
        down = f"Database Error in model m{n} (models/m{n}.sql): {UUID(int=n)}: No quota"
        rig.diagnosis = Diagnosis(error=down if n != 3 else "Division by zero")
        rig.run_until(f"10:0{n}:50")
    text = read(board)
    assert "4 schedules: failed with the same error" in text
    assert "The first was acme/models/run_0." in text
    assert text.count("No quota") == 1
    assert re.search("acme/models/run_3 failed .* Division by zero", text)


def test_tables_come_worst_first_and_spoil_the_headline(rig, board):
    rig.schedule("core,0 * * * *")
    rig.run_until("10:01")
    add_tables(rig, "core", "blocks", "logs", "balances", failed="logs")
    rig.run_until("10:11")
    assert headline(board) == "2 tables failed or stale"
    for page in ("tables", "repos/acme/models", "repos/acme/models/core"):
        assert re.search(
            "main.logs Division by zero failed acme/models/core 10m 11:00"
            " analytics.main.balances Upstream, .* out of date .* analytics.main.blocks ok",
            read(board + page),
        )
    assert re.findall(r"main\.(\w+)", read(f"{board}schedules?q=BLOC+acme")) == ["blocks"]


def test_paging_shows_each_slot_once_though_many_share_an_instant(rig, board):
    rig.schedule(*(f"run_{n},* * * * *" for n in range(7)))
    rig.run_until("10:08:30", every=30)
    url, links = f"{board}repos/ACME/models", []
    while url:
        html = requests.get(url).text
        links += re.findall(r'href="(\S+/actions/runs/\d+)"', html)
        older = re.search('href="([^"]+)">Older', html)
        url = older and urljoin(url, unescape(older[1]))
    assert len(links) == 63
    assert sorted(links) == sorted(slot.run_url for slot in rig.slots())


def test_a_removed_workflow_keeps_its_history(rig, board):
    rig.schedule("ingest,0 * * * *", "core,0 * * * *", "tests,0 * * * *", script=FAILS)
    rig.run_until("10:01")
    rig.schedule("core,0 * * * *", "tests,0 * * * *")
    assert re.search(
        "nothing schedules it.* 10:00 failed", read(f"{board}repos/acme/models/ingest?show=trouble")
    )


def test_the_coming_day_counts_what_the_scheduler_then_does(rig, board):
    rig.schedule("ingest,0 */6 * * *", "core,0 */6 * * *", "report,30 3 * * *")
    rig.flip("acme/models/core", on=False, until=rig.at("18:00"))
    rig.run_until("10:01")
    assert "8 slots will be dispatched, and pauses will skip 1." in read(f"{board}day")
    assert "acme/models/core will not run acme/models/ingest" in read(f"{board}day?at=2027-01-04T12:00Z")
    rig.run_for(hours=24, every=1800)
    assert (len(rig.dispatches()), rig.states().count("paused")) == (8, 1)


@pytest.mark.parametrize(
    ("address", "status", "said"),
    [
        ("repos/acme/nothing", 404, "No repo with schedules"),
        ("repos/acme/models/nothing", 404, "No workflow is called"),
        ("repos/acme/models/%00", 404, "No workflow is called"),
        ("nothing/here", 404, "has no page"),
        ("day?at=noon", 400, "is not a time"),
        ("repos/acme/models?before=0001-01-01&show=trouble", 400, "too far from today"),
        ("schedules?page=99&show=nothing", 200, "acme/models/ingest"),
        ("?zone=../nowhere", 200, "Times are in UTC"),
    ],
)
def test_a_wrong_address_gets_a_plain_answer(rig, board, address, status, said):
    rig.schedule("ingest,0 * * * *")
    assert said in read(board + address, status)


def test_secrets_are_hidden(rig, board):
    rig.diagnosis = Diagnosis(error="Could not log in with ghp_rig at https://me:hunter22@db.example.com")
    rig.schedule("ingest,0 * * * *", script=FAILS)
    rig.run_until("10:01")
    for page in ("", "schedules", "repos/acme/models/ingest"):
        text = read(board + page)
        assert "Could not log in with *** at https://***@db.example.com" in text
        assert "hunter22" not in text


def test_health_is_unknown_while_postgresql_is_down(tmp_path):
    with (
        postgres() as server,
        WatchedRig(tmp_path, env={"FSC_DATABASE_URL": server.new_database()}) as rig,
        board_of(rig) as board,
    ):
        rig.schedule("ingest,0 * * * *")
        rig.run_until("10:01")
        for page in (
            "",
            "schedules",
            "tables",
            "day",
            "repos/acme/models?show=trouble",
            "repos/acme/models/ingest",
        ):
            assert "All is well" in read(board + page)
        assert "No workflow is called" in read(f"{board}repos/acme/models/%00", 404)
        server.stop()
        assert re.search("Health is unknown.* cannot be used", read(board, 503))
        server.start()
        assert headline(board) == "All is well"


def test_an_alert_links_to_the_workflows_page(rig, board):
    with Webhook() as hook:
        rig.configure(env={"FSC_ALERT_URLS": hook.url}, ui=UiSettings(url=board))
        rig.schedule("ingest,0 * * * *", script=FAILS)
        rig.run_until("10:01")
    [link] = re.findall(r"^Board: (\S+)$", hook.bodies[0], re.MULTILINE)
    assert "acme/models/ingest failed" in read(link)


def test_the_configured_address_is_admitted_and_has_no_path(tmp_path):
    (file := tmp_path / "fsc.toml").write_text('[ui]\nurl = "https://fsc.example.com:8443/"')
    assert load_config(file, {}).ui.hosts == ("fsc.example.com:8443",)
    file.write_text('[ui]\nurl = "https://example.com/scheduler"')
    with pytest.raises(UserError, match="no path"):
        load_config(file, {})


def test_fsc_board_serves_it_alone_behind_the_guard(rig):
    rig.schedule("ingest,0 * * * *")
    rig.config.file.write_text('[[repo]]\nname = "acme/models"\npath = "acme/models"')
    product = Product(rig.folder)
    options = ["--port", str(product.port), "--read-only", "--dagster-url", "https://dagster.example.com/"]
    command = [product.executable, "board", *options]
    with subprocess.Popen(command, cwd=rig.folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert f"{product.url}/fsc/" in process.stdout.readline()
            eventually(psutil.Process(process.pid).net_connections)
            assert "This board is read-only." in read(product.url)
            html = requests.get(f"{product.url}/fsc/repos/acme/models/ingest").text
            assert "https://dagster.example.com/locations/scheduler/jobs/models__ingest/runs" in html
            assert "does not answer to" in read(product.url, 403, headers={"Host": "other.example.com"})
        finally:
            process.terminate()
