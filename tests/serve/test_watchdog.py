"""When the watchdog alerts and when it keeps quiet, on a real ledger and hook and a clock that we move."""

import sqlite3
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest

from fsc_orchestration.config import load_config
from fsc_orchestration.ledger import system_state
from fsc_orchestration.ledger.database import open_ledger
from fsc_orchestration.serve.watchdog import Watchdog
from fsc_orchestration.times import utc_now
from tests.product.harness import Product
from tests.servers import free_port

STOPPED, RUNNING = "Health checks have stopped", "Health checks are running again"
DOWN, BACK = "The scheduler cannot use its database", "The scheduler's database works again"


class Service:
    def __init__(self, folder, hook):
        (folder / "fsc.toml").write_text("")
        self.config = load_config(folder / "fsc.toml", {"FSC_ALERT_URLS": hook.url})
        self.ledger, self.now, self.failures = open_ledger(self.config), 0, {}
        self.restart()

    def restart(self):
        self.watchdog = Watchdog(self.config, lambda: self.now)
        self.watchdog.check(self.failures)

    def run(self, seconds, *sensors):
        for _ in range(seconds // 5):
            self.now += 5
            for name in sensors:
                with self.ledger.write() as db:
                    system_state.save_heartbeat(
                        db, name, system_state.Heartbeat(utc_now() + timedelta(seconds=self.now))
                    )
            self.watchdog.check(self.failures)

    @contextmanager
    def broken_ledger(self):
        with closing(sqlite3.connect(self.config.home / "ledger.db", isolation_level=None)) as db:
            db.execute("ALTER TABLE fsc_heartbeats RENAME TO aside")
            yield
            db.execute("ALTER TABLE aside RENAME TO fsc_heartbeats")


@pytest.fixture
def service(tmp_path, hook):
    return Service(tmp_path, hook)


def test_a_slow_start_and_the_longest_tick_are_no_outage(service, hook):
    service.run(290)
    service.run(5, "dispatch", "health")
    service.run(70, "dispatch")
    service.run(100, "dispatch", "health")

    assert hook.titles == []


@pytest.mark.parametrize(
    ("at_first", "then", "seconds"),
    [
        pytest.param(["health"], ["dispatch"], 75, id="switched off"),
        pytest.param(["dispatch"], ["dispatch"], 75, id="off since before the start"),
        pytest.param(["health"], [], 75, id="every sensor stopped"),
        pytest.param([], [], 295, id="a start that never ends"),
    ],
)
def test_stopped_health_checks_alert_once_and_recover(service, hook, at_first, then, seconds):
    service.run(5, *at_first)
    service.run(seconds - 5, *then)
    assert hook.titles == []

    service.run(5, *then)
    assert hook.titles == [STOPPED]

    service.run(200, *then)
    service.run(10, "health")
    assert hook.titles == [STOPPED, RUNNING]


@pytest.mark.parametrize(("seconds", "titles"), [(15, []), (20, [DOWN, BACK]), (600, [DOWN, BACK])])
def test_a_database_outage_is_one_alert_unless_it_is_brief(service, hook, seconds, titles):
    service.run(5, "health")
    with service.broken_ledger():
        service.run(seconds)
    service.run(60)

    assert hook.titles == titles


def test_alerts_that_no_sink_took_are_sent_later_and_in_order(service, hook):
    hook.is_up = False
    with service.broken_ledger():
        service.run(20)
    service.run(5)
    service.restart()

    hook.is_up = True
    service.run(5)

    assert hook.titles == [DOWN, BACK]


def test_an_outage_that_outlasts_the_watchdog_is_not_repeated_and_still_recovers(service, hook):
    service.run(80, "dispatch")
    service.restart()
    service.run(100, "dispatch")
    assert hook.titles == [STOPPED]

    service.run(5, "health")
    assert hook.titles == [STOPPED, RUNNING]


def test_a_process_that_keeps_failing_is_one_alert(service, hook):
    for failure in ("stopped answering", "ended", "ended"):
        service.failures = {"daemon": failure}
        service.run(10, "health")
    service.failures = {}
    service.run(5, "health")

    assert hook.titles == ["The daemon stopped answering, and was restarted", "The daemon is running again"]


def test_starting_again_and_again_without_the_database_is_one_alert(tmp_path, hook):
    (tmp_path / "fsc.toml").write_text("")
    url = f"postgresql://fsc:hunter2hunter2@127.0.0.1:{free_port()}/fsc"
    product = Product(tmp_path, FSC_DATABASE_URL=url, FSC_ALERT_URLS=hook.url)

    for _ in range(2):
        assert product.fsc("serve", "--port", str(product.port), check=False).returncode == 1

    assert hook.titles == [DOWN]
    assert "`fsc serve` cannot start" in hook.bodies[0]
    assert "hunter2" not in hook.bodies[0]
