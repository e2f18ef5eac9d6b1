"""The supervisor counts polls and not seconds, so these tests poll as fast as they like."""

import os
import signal
import time
from functools import partial

import psutil
import pytest

from fsc_orchestration.serve.supervisor import HUNG, HUNG_AFTER_SECONDS, Supervisor
from tests.product.harness import eventually


def note_pid_and_wait(file):
    file.write_text(str(os.getpid()))
    time.sleep(600)


@pytest.fixture
def pid_file(tmp_path):
    return tmp_path / "pid"


@pytest.fixture
def supervisor(pid_file):
    with Supervisor({"worker": partial(note_pid_and_wait, pid_file)}, lambda: None) as supervisor:
        yield supervisor


def next_process(supervisor, pid_file):
    supervisor.poll()
    process = psutil.Process(int(eventually(lambda: pid_file.exists() and pid_file.read_text())))
    pid_file.unlink()
    return process


def test_a_stopped_process_is_replaced_at_the_limit_and_not_before(supervisor, pid_file):
    first = next_process(supervisor, pid_file)
    first.suspend()
    eventually(lambda: first.status() == psutil.STATUS_STOPPED)

    for _ in range(HUNG_AFTER_SECONDS - 1):
        supervisor.poll()
    assert first.is_running()
    while not supervisor.failures:
        supervisor.poll()

    assert supervisor.failures == {"worker": "stopped answering"}
    assert not first.is_running()
    assert next_process(supervisor, pid_file).is_running()


@pytest.mark.parametrize(("code", "failure"), [(1, "ended"), (HUNG, "stopped answering")])
def test_a_process_that_exits_is_a_failure(code, failure):
    with Supervisor({"worker": partial(os._exit, code)}, lambda: None) as supervisor:
        eventually(lambda: supervisor.poll() or supervisor.failures)

    assert supervisor.failures == {"worker": failure}


def test_a_restart_that_we_ask_for_is_no_failure(supervisor, pid_file):
    first = next_process(supervisor, pid_file)

    supervisor.restart("worker")

    assert next_process(supervisor, pid_file) != first
    assert supervisor.failures == {}


def test_a_successor_runs_beside_its_predecessor_whose_end_is_no_failure(supervisor, pid_file):
    first = next_process(supervisor, pid_file)

    supervisor.start_successor("worker")
    second = next_process(supervisor, pid_file)
    assert first.is_running()
    first.kill()

    eventually(lambda: supervisor.poll() or not first.is_running())
    assert (second.is_running(), supervisor.failures) == (True, {})


def test_a_hang_up_stops_everything_and_says_so(pid_file, capfd):
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    with Supervisor({"worker": partial(note_pid_and_wait, pid_file)}, lambda: None) as supervisor:
        worker = next_process(supervisor, pid_file)
        signal.raise_signal(signal.SIGHUP)
    signal.signal(signal.SIGHUP, before)

    assert not worker.is_running()
    assert "Stopping, on SIGHUP." in capfd.readouterr().err
