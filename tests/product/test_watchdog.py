"""One `fsc serve` on PostgreSQL, in the states in which its health sensor can send no alert."""

import pytest

from fsc_orchestration.testing.github import Outcome, serve
from tests.health.webhook import Webhook
from tests.product.harness import SCRIPTS, Product, eventually, fake_github, selector, write_repo
from tests.servers import Proxy, postgres

LEDGER_DOWN, LEDGER_BACK = "The scheduler cannot use its database", "The scheduler's database works again"


@pytest.fixture(scope="module")
def database():
    with postgres() as server:
        yield server


@pytest.fixture(scope="module")
def proxy(database):
    with Proxy(database.new_database()) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def sink():
    with Webhook() as sink:
        yield sink


@pytest.fixture(scope="module")
def shared_product(proxy, sink, tmp_path_factory):
    folder = tmp_path_factory.mktemp("watchdog")
    write_repo(folder, "workflow_name,workflow_schedule\ningest,0 0 29 2 *\n")
    with serve(fake_github({"ingest": Outcome(duration=1)})) as api_url:
        product = Product(folder, api_url, FSC_ALERT_URLS=sink.url, FSC_DATABASE_URL=proxy.url)
        with product.running(SCRIPTS / "fsc", "serve"):
            yield product


@pytest.fixture
def product(shared_product, sink):
    shared_product.wait_for_ticks()
    sink.received.clear()
    return shared_product


def assert_a_run_is_followed_and_shown(product):
    shown = len(product.dagster_runs(statuses=["SUCCESS"]))
    product.fsc("run", "ingest")
    eventually(lambda: len(product.dagster_runs(statuses=["SUCCESS"])) > shown)


def test_connections_that_go_silent_are_replaced_and_an_alert_says_so(product, proxy, sink):
    proxy.go_silent()

    eventually(lambda: LEDGER_BACK in sink.titles)
    assert sink.titles.index(LEDGER_DOWN) < sink.titles.index(LEDGER_BACK)
    product.wait_for_ticks()
    assert_a_run_is_followed_and_shown(product)


def test_a_database_that_is_down_alerts_and_recovers(product, database, sink):
    database.stop()
    try:
        eventually(lambda: LEDGER_DOWN in sink.titles)
        assert LEDGER_BACK not in sink.titles
    finally:
        database.start()

    eventually(lambda: LEDGER_BACK in sink.titles)
    product.wait_for_ticks()
    assert_a_run_is_followed_and_shown(product)


def test_switching_the_health_sensor_off_alerts_and_recovers(product, sink):
    off = "mutation($id: String!) { stopSensor(id: $id) { __typename } }"
    on = "mutation($it: SensorSelector!) { startSensor(sensorSelector: $it) { __typename } }"

    product.graphql(off, id=product.sensor("fsc_health")["id"])
    try:
        eventually(lambda: "Health checks have stopped" in sink.titles)
    finally:
        product.graphql(on, it=selector(sensorName="fsc_health"))

    eventually(lambda: "Health checks are running again" in sink.titles)
