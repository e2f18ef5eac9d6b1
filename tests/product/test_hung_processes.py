"""One `nohup fsc serve`, whose processes hang and whose temporary files vanish."""

import os
import shutil
import signal
from tempfile import TemporaryDirectory

import pytest

from fsc_orchestration.testing.github import Outcome, serve
from tests.health.webhook import Webhook
from tests.product.harness import SCRIPTS, Product, eventually, fake_github, write_repo


@pytest.fixture(scope="module")
def github():
    return fake_github({"ingest": Outcome(duration=1)})


@pytest.fixture(scope="module")
def sink():
    with Webhook() as sink:
        yield sink


@pytest.fixture(scope="module")
def shared_product(github, sink, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hung")
    write_repo(folder, "workflow_name,workflow_schedule\ningest,* * * * *\n")
    # Not under pytest's own folder, whose path is too long for a socket.
    with serve(github) as api_url, TemporaryDirectory() as temporary:
        product = Product(folder, api_url, FSC_ALERT_URLS=sink.url, TMPDIR=temporary)
        with product.running("nohup", SCRIPTS / "fsc", "serve"):
            yield product


@pytest.fixture
def product(shared_product):
    shared_product.wait_for_ticks()
    return shared_product


@pytest.mark.parametrize("name", ["scheduler code server", "daemon"])
def test_a_hung_process_is_replaced_and_an_alert_says_so(product, github, sink, name):
    hung = product.process_of(name)
    hung.suspend()

    eventually(lambda: not hung.is_running())
    runs = len(github.runs())
    eventually(lambda: f"The {name} stopped answering" in product.log.read_text())
    # Within a minute of another test's failure of this process, that alert is still the open one.
    about_it = lambda: [title for title in sink.titles if title.startswith(f"The {name} ")]  # noqa: E731
    eventually(lambda: about_it() and about_it()[-1].endswith("and was restarted"))
    eventually(lambda: len(github.runs()) > runs)


def test_nohup_outlives_its_terminal(product):
    daemon = product.process_of("daemon")

    os.killpg(product.process.pid, signal.SIGHUP)

    product.wait_for_ticks()
    assert product.process.poll() is None
    assert daemon.is_running()


def test_it_goes_on_when_its_temporary_files_are_cleaned_away(product):
    for entry in os.scandir(product.env["TMPDIR"]):
        (shutil.rmtree if entry.is_dir() else os.remove)(entry)
    daemon = product.process_of("daemon")

    daemon.kill()

    eventually(lambda: not daemon.is_running())
    product.wait_for_ticks()
    eventually(lambda: product.loaded_locations() == {"scheduler", "dbt"})
