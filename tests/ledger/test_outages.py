"""A ledger that is full, locked or restarting: nothing is sent unrecorded, and nothing is lost."""

import resource
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest
from sqlalchemy import event, text

from fsc_orchestration.dispatch.dispatcher import Dispatcher
from fsc_orchestration.ledger.database import LedgerError, open_ledger
from fsc_orchestration.ledger.model import State
from tests.simulation.rig import Rig, Scheduler


def schedule_burst(rig, size):
    rig.schedule(*(f"job{n},0 * * * *" for n in range(size)))
    rig.clock.now = rig.at("10:00")


def assert_each_ran_once(rig, size):
    assert Counter(run.file for run in rig.runs()) == {f"job{n}.yml": 1 for n in range(size)}
    assert rig.states() == [State.SUCCEEDED] * size
    assert {slot.run_id for slot in rig.slots()} == {run.id for run in rig.runs()}


@contextmanager
def no_pages_left(rig):
    """SQLite's own cap gives the very error of a full disk."""

    def cap(connection, _):
        connection.execute("PRAGMA max_page_count = 1")

    rig.ledger.close()
    event.listen(rig.ledger.engine, "connect", cap)
    yield
    event.remove(rig.ledger.engine, "connect", cap)
    rig.ledger.close()


@contextmanager
def no_file_can_grow(rig):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("full_disk", [no_pages_left, no_file_can_grow])
def test_a_full_disk_sends_nothing_and_recovers(tmp_path, full_disk):
    with Rig(tmp_path) as rig:
        schedule_burst(rig, 60)
        with full_disk(rig), pytest.raises(LedgerError, match=r"Free some disk space. Nothing is sent"):
            rig.tick()
        assert rig.dispatches() == []

        rig.run_until("10:01")
        assert_each_ran_once(rig, 60)


def test_answers_that_a_full_disk_could_not_take_are_recorded_later(tmp_path):
    with Rig(tmp_path) as rig:
        schedule_burst(rig, 30)
        rig.scheduler.dispatcher.step()
        with no_file_can_grow(rig), pytest.raises(LedgerError):
            rig.tick()
        assert len(rig.dispatches()) == 20

        rig.run_until("10:01")
        assert_each_ran_once(rig, 30)
        assert not any(slot.unclear_replies for slot in rig.slots())


def test_a_locked_ledger_sends_nothing_and_recovers(rig):
    schedule_burst(rig, 3)
    other = open_ledger(rig.config)
    with other.write(), pytest.raises(LedgerError, match=r"lock.*End the other program's open transaction"):
        rig.tick()
    other.close()
    assert rig.dispatches() == []

    rig.run_until("10:01")
    assert_each_ran_once(rig, 3)


def test_a_database_restart_in_mid_burst_loses_nothing(tmp_path, database_server):
    with Rig(tmp_path, env={"FSC_DATABASE_URL": database_server.new_database()}) as rig:
        schedule_burst(rig, 50)
        rig.scheduler.dispatcher.step()
        database_server.stop()
        try:
            with pytest.raises(LedgerError, match=r"PostgreSQL database test_.* cannot be used"):
                rig.tick()
            assert len(rig.dispatches()) == 20
        finally:
            database_server.start()

        rig.run_until("10:01")
        assert_each_ran_once(rig, 50)


def test_a_restart_inside_a_transaction_undoes_it(tmp_path, database_server):
    with Rig(tmp_path, env={"FSC_DATABASE_URL": database_server.new_database()}) as rig:
        schedule_burst(rig, 30)
        event.listen(rig.ledger.engine, "commit", lambda _: database_server.restart(), once=True)
        with pytest.raises(LedgerError):
            rig.tick()
        with rig.ledger.read() as db:
            assert db.scalar(text("SELECT count(*) FROM fsc_slots")) == len(rig.dispatches()) == 0

        rig.run_until("10:01")
        assert_each_ran_once(rig, 30)


def test_two_dispatchers_racing_on_threads_double_nothing(rig):
    schedule_burst(rig, 70)
    ledgers = [open_ledger(rig.config) for _ in range(2)]
    githubs = [Scheduler(rig.config, ledger, rig.transport, rig.clock).github for ledger in ledgers]
    make = partial(Dispatcher, settings=rig.config.github, sleep=lambda seconds: None)

    with ThreadPoolExecutor(2) as threads:
        claimed = list(threads.map(Dispatcher.run, map(make, ledgers, githubs, strict=False)))
    for ledger in ledgers:
        ledger.close()

    assert sum(claimed) == 70
    rig.run_until("10:01")
    assert_each_ran_once(rig, 70)
