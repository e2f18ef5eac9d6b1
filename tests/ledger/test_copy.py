import json
import os
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import pytest
from sqlalchemy import insert, select, text

from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger import system_state
from fsc_orchestration.ledger.copy import copy_whole
from fsc_orchestration.ledger.database import open_ledger
from fsc_orchestration.ledger.model import State
from fsc_orchestration.ledger.schema import incidents, metadata
from fsc_orchestration.testing.github import Outcome
from fsc_orchestration.times import utc_now
from tests.simulation.rig import START, Rig


@pytest.fixture
def used(tmp_path):
    """A SQLite ledger with history, a pause, an incident and a run under way."""
    with Rig(tmp_path) as rig:
        rig.schedule("ingest,* * * * *", "Zebra é,* * * * *", script=Outcome(duration=30))
        rig.flip("*/Zebra*", on=False, note="it's paused")
        rig.run_until("10:02:10")
        words = dict.fromkeys(("subject", "kind", "route", "title", "detail"), "words")
        with rig.ledger.write() as db:
            db.execute(insert(incidents), {**words, "began_at": START, "opened_at": START})
        (tmp_path / "fsc.toml").touch()
        yield rig


@pytest.fixture
def url(database_server):
    return database_server.new_database()


@pytest.fixture
def target(used, url):
    ledger = open_ledger(replace(used.config, env={"FSC_DATABASE_URL": url}))
    yield ledger
    ledger.close()


def contents(ledger):
    with ledger.read() as db:
        return {table.name: sorted(map(repr, db.execute(select(table)))) for table in metadata.sorted_tables}


def start_command(folder, *arguments, **env):
    command = [sys.executable, "-c", "from fsc_orchestration.cli.main import main; main()", "copy-ledger"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*command, *arguments], cwd=folder, env=os.environ | env, **pipes)


def test_the_command_moves_the_ledger_whole_and_the_scheduler_carries_on(used, url, target):
    before = contents(used.ledger)

    output, errors = start_command(used.folder, "--json", FSC_DATABASE_URL=url).communicate()

    assert errors == ""
    assert json.loads(output) == {name: len(rows) for name, rows in before.items()}
    assert contents(target) == contents(used.ledger) == before
    used.ledger.close()
    used.ledger = target
    used.restart()
    used.flip("*/Zebra*", on=True)
    used.run_until("10:03:50")
    assert used.states("ingest") == [State.SUCCEEDED] * 4
    assert len(used.runs("ingest")) == 4
    assert used.states("Zebra é") == [State.PAUSED] * 3 + [State.SUCCEEDED]


def test_a_database_that_holds_a_ledger_is_not_overwritten(used, target):
    with target.write() as db:
        system_state.note_new_schedules_version(db)
    before = contents(target)

    with pytest.raises(UserError, match=r"already holds a ledger .there are rows in fsc_cursors"):
        copy_whole(used.ledger, target)
    assert contents(target) == before


def test_a_copy_that_reads_back_differently_is_undone(used, target):
    with target.write() as db:
        db.execute(text("ALTER TABLE fsc_slots ALTER due_at TYPE timestamp(0), ALTER reason TYPE char(200)"))

    with pytest.raises(UserError, match="fsc_slots did not read back"):
        copy_whole(used.ledger, target)
    assert not any(contents(target).values())


def test_it_refuses_while_the_scheduler_is_running(used, url, target):
    def tick():
        with used.ledger.write() as db:
            # Dated ahead, so that the command still finds it recent on a slow machine.
            system_state.save_heartbeat(
                db, "follow", system_state.Heartbeat(utc_now() + timedelta(minutes=5))
            )

    tick()
    command = start_command(used.folder, FSC_DATABASE_URL=url)
    assert "Making sure" in command.stderr.readline()
    tick()

    assert "still running" in command.communicate()[1]
    assert command.returncode == 1
    assert not any(contents(target).values())


@pytest.mark.parametrize(
    ("env", "message"),
    [
        pytest.param({}, "Set FSC_DATABASE_URL", id="no target"),
        pytest.param(
            {"FSC_DATABASE_URL": "postgresql://127.0.0.1:9/fsc"}, "There is no ledger", id="no source"
        ),
    ],
)
def test_it_says_what_is_missing(tmp_path, env, message):
    (tmp_path / "fsc.toml").touch()

    assert start_command(tmp_path, **env).communicate()[1].startswith(message)
