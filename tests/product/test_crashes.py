"""Bursts that are interrupted: by SIGKILL, and on PostgreSQL by a second scheduler and a restart."""

import signal
from collections import Counter
from threading import Event

from fsc_orchestration.testing.github import FakeGitHub, Outcome, serve
from tests.product.harness import PATIENCE, SCRIPTS, Product, eventually, write_repo
from tests.servers import postgres

REPO, COUNT = "acme/models", 30


class HoldingGitHub(FakeGitHub):
    """From its eighth run on, it holds back its replies to dispatches until `released`."""

    def __init__(self):
        super().__init__()
        self.holding, self.released = Event(), Event()

    def handle(self, method, target, *rest):
        reply = super().handle(method, target, *rest)
        if target.endswith("/dispatches") and len(self.runs()) >= 8:
            self.holding.set()
            self.released.wait(PATIENCE)
        return reply


def held_burst(folder):
    """Thirty schedules, five at a time."""
    names = [f"job_{number}" for number in range(COUNT)]
    rows = "workflow_name,workflow_schedule\n" + "".join(f"{name},* * * * *\n" for name in names)
    write_repo(folder, rows, settings="[github]\nmax_in_flight = 5")
    github = HoldingGitHub()
    github.add_repo(REPO)
    for name in names:
        github.add_workflow(REPO, f"{name}.yml", script=Outcome(duration=1))
    return github


def wait_for_mid_burst(github):
    assert github.holding.wait(PATIENCE)
    assert len(github.runs()) < COUNT


def settle(product, github):
    """Let the first minute's slots run, stop the later ones, and give every slot."""
    github.released.set()
    eventually(lambda: all(slot["run_id"] for slot in unpaused(product)[:COUNT]))
    product.fsc("pause", "*", "--wait")
    return unpaused(product)


def unpaused(product):
    """A minute may turn before the schedules are started."""
    return [slot for slot in product.history() if slot["state"] != "paused"]


def assert_one_run_per_slot(history, github):
    assert Counter(slot["state"] for slot in history[:COUNT]) == {"succeeded": COUNT}
    assert len({slot["due_at"] for slot in history[:COUNT]}) == 1
    assert sorted(slot["run_id"] for slot in history if slot["run_id"]) == [run.id for run in github.runs()]


def test_sigkill_in_mid_burst_doubles_and_loses_nothing(tmp_path):
    github = held_burst(tmp_path)
    with serve(github) as api_url, Product(tmp_path, api_url).running() as product:
        wait_for_mid_burst(github)
        assert product.stop(signal.SIGKILL) == []
        assert "sending" in {slot["state"] for slot in product.history()}

        product.start()

        assert_one_run_per_slot(settle(product, github), github)


def test_two_schedulers_and_a_database_restart_double_and_lose_nothing(tmp_path):
    github = held_burst(tmp_path)
    with postgres() as server, serve(github) as api_url:
        url = server.new_database()
        old, new = (
            Product(tmp_path, api_url, FSC_DATABASE_URL=url, FSC_HOME=home, START_GHA_TASKS="false")
            for home in ("old", "new")
        )
        with old.running(SCRIPTS / "fsc", "serve"), new.running(SCRIPTS / "fsc", "serve"):
            new.fsc("resume", "*")
            wait_for_mid_burst(github)
            server.restart()
            history = settle(new, github)
            assert old.stop(signal.SIGTERM) == []

            assert_one_run_per_slot(history, github)
            eventually(lambda: len(new.dagster_runs(statuses=["SUCCESS"])) == len(github.runs()))
            assert len(new.dagster_runs()) == len(github.runs())
    assert not list(tmp_path.rglob("*.db"))
    assert "Schedules start switched off" in new.log.read_text()
