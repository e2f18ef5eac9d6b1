"""Stopping `fsc dev`, and what it remembers when it starts again."""

import json
import shutil

import pytest

from fsc_orchestration.testing.github import Outcome, serve
from tests.product.harness import CSV, Product, eventually, fake_github, selector, write_repo

NAMES = ("by_switch", "by_command", "while_stopped", "untouched")
ROWS = "workflow_name,workflow_schedule\n" + "".join(f"{name},0 0 29 2 *\n" for name in NAMES)


@pytest.fixture
def product(tmp_path):
    write_repo(tmp_path, ROWS)
    github = fake_github(dict.fromkeys(NAMES, Outcome(duration=1)))
    with serve(github) as api_url, Product(tmp_path, api_url).running() as product:
        yield product


def is_on(product, workflow):
    return json.loads(product.fsc("status", workflow, "--json", check=False).stdout)["schedules"][0]["is_on"]


def test_ctrl_c_leaves_no_process_and_no_secret(product):
    launched = product.launch("models__untouched")
    product.fsc("run", "by_command")
    eventually(lambda: [run["status"] for run in product.dagster_runs()] == ["SUCCESS"] * 2)

    assert product.stop() == []

    written = [product.log, *(file for file in (product.folder / ".fsc").rglob("*") if file.is_file())]
    assert product.process.returncode == 0
    assert any(launched in str(file) for file in written)
    assert [file for file in written if b"test-token" in file.read_bytes()] == []
    assert "nobody will be told" in product.log.read_text()
    assert (product.folder / ".fsc/.gitignore").read_text() == "*\n"


def test_pauses_outlast_a_lost_dagster_home_and_a_cron_edit(product):
    def stopped():
        return {name for name, schedule in product.schedules().items() if schedule["status"] == "STOPPED"}

    product.stop_schedule("models__by_switch")
    product.fsc("pause", "by_command")
    eventually(lambda: not is_on(product, "by_switch"))
    product.stop()
    shutil.rmtree(product.folder / ".fsc/dagster")
    (product.folder / "repo" / CSV).write_text(ROWS.replace("0 0 29 2 *", "0 12 29 2 *"))
    product.fsc("pause", "while_stopped")

    product.start()

    eventually(lambda: stopped() == {"models__by_switch", "models__by_command", "models__while_stopped"})
    on = """mutation($it: ScheduleSelector!) { startSchedule(scheduleSelector: $it) { __typename } }"""
    product.graphql(on, it=selector(scheduleName="models__while_stopped"))
    product.fsc("resume", "by_switch")
    eventually(lambda: stopped() == {"models__by_command"})
    eventually(lambda: is_on(product, "while_stopped"))
