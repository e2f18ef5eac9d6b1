"""Opening ledgers of the first format. Those in format_0001/ were written by its release, in mid-work."""

import json
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from datetime import timedelta
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec
import psycopg2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fsc_orchestration.cli.output import as_json
from fsc_orchestration.errors import UserError
from fsc_orchestration.github.rate_limit import read_api_statuses
from fsc_orchestration.ledger import models, outbox, pauses, slots, stored_schedules, system_state
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.model import Reason, State
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.testing.github import Outcome
from fsc_orchestration.times import utc_now
from tests.health.watched import WatchedRig
from tests.simulation.rig import REPO, START

RELEASED = Path(__file__).parent / "format_0001"


def old_sqlite(file, *statements):
    file.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(file)) as db:
        db.executescript(";".join([(RELEASED / "sqlite.sql").read_text(), *statements]))
    return file


@pytest.fixture
def rig(tmp_path, env, hook):
    """`before` is what the release itself read from the ledger."""
    if env:
        with closing(psycopg2.connect(env["FSC_DATABASE_URL"])) as db, db:
            db.cursor().execute((RELEASED / "postgres.sql").read_text())
    else:
        old_sqlite(tmp_path / ".fsc/ledger.db")
    with WatchedRig(tmp_path, env={**env, "FSC_ALERT_URLS": hook.url}) as rig:
        rig.before = json.loads((RELEASED / f"{'postgres' if env else 'sqlite'}.json").read_text())
        yield rig


def test_slots_pauses_incidents_and_alerts_read_as_they_did(rig):
    def in_order(found):
        return sorted(found, key=lambda slot: (slot["repo"], slot["workflow"], slot["due_at"]))

    now = [{name: as_json(slot)[name] for name in rig.before["slots"][0]} for slot in rig.slots()]
    with rig.ledger.read() as db:
        known, keys, alerts = pauses.read(db), stored_schedules.entries(db), outbox.waiting(db)
    switches = {str(key): [str(known.position(key, rig.at(t))) for t in ("10:11", "10:31")] for key in keys}

    assert in_order(json.loads(msgspec.json.encode(now))) == in_order(rig.before["slots"])
    assert switches == rig.before["switches"]
    assert [incident.title for incident in rig.open_incidents()] == rig.before["incidents"]
    assert [alert.title for alert in alerts] == rig.before["alerts"]


def test_what_was_untyped_has_its_own_table_or_column(rig):
    good, weekly = rig.slots("good")[:2]
    with rig.ledger.read() as db:
        assert [system_state.cursor(db, name) for name in ("mirror", "warehouse", "dbt logs")] == [50, 40, 30]
        assert system_state.heartbeats(db)["follow"].worked_at == rig.at("10:10:02")
        assert system_state.uptime(db).awake_since == rig.at("10:07:35")
        assert system_state.csv_problems(db)[REPO][0].workflow == "typo"
        assert system_state.manifest_problems(db)[0].what == "It is cut short."
        assert system_state.disabled_workflows(db) == {REPO: ("off",)}
        assert system_state.failed_jobs(db) == {"warehouse_export": "The warehouse is locked."}
        assert read_api_statuses(db)["default"].remaining == 4930
        assert [(row.work, row.builds) for row in models.builders(db, good.key)] == [
            (good.work, ("analytics.silver.blocks",))
        ]
        assert slots.newest_of_work(db, weekly.key, weekly.work, 9) == [weekly]
        assert stored_schedules.entry(db, good.key).timeout_of(weekly) == timedelta(minutes=30)

    assert rig.slots("again")[0].retry_at == rig.at("10:10:10")
    assert rig.slots("waits", "acme/third")[0].resend_at == rig.at("10:10:04")
    assert [(s.is_replaced, s.cancelled_by, s.reason_code) for s in rig.slots("replaces")[:1]] == [
        (True, None, Reason.REPLACED)
    ]
    assert [slot for slot in rig.slots() if bool(slot.reason) != bool(slot.reason_code)] == []


def test_work_goes_on_where_the_old_scheduler_left_it(rig, hook):
    with rig.ledger.read() as db:
        keys = list(stored_schedules.entries(db))
    for repo in {key.repo for key in keys}:
        rig.stand_in.add_repo(repo)
    for key in keys:
        seconds = 900 if key.workflow in {"long", "skips"} else 5
        rig.stand_in.add_workflow(key.repo, f"{key.workflow}.yml", script=Outcome(duration=seconds))
    rig.workflow("again").script = lambda run, attempt: Outcome("failure" if attempt == 1 else "success")
    for slot in sorted((slot for slot in rig.slots() if slot.run_id), key=lambda slot: slot.run_id):
        rig.clock.now = slot.sent_at
        assert rig.stand_in.start_run(slot.repo, f"{slot.workflow}.yml") == slot.run_id
    were_open = rig.open_slots()

    rig.down_until("10:10:20")
    rig.run_until("10:16")

    with rig.ledger.read() as db:
        ends = {slot.workflow: slot.state for slot in slots.by_ids(db, [slot.id for slot in were_open])}
    assert ends.pop("skips") is State.CANCELLED
    assert ends == dict.fromkeys(("long", "again", "replaces", "unclear", "waits", "next"), State.SUCCEEDED)
    assert [len(rig.runs(name)) for name in ("long", "again", "held")] == [1, 1, 0]
    assert sum("acme/models/red failed" in str(message) for message in hook.received) == 1


KEYS = [Key("acme/one", "a"), Key("acme/one", "b"), Key("acme/two", "a")]
SCOPES = [None, "*/*/*", "acme/one/*", "*/*/a", *map(str, KEYS)]


def was_on(flips, key, at):
    """The first format's rule: the latest flip wins, and an expired pause voids its scope's others."""
    ran_out, made = set(), [flip for minute, flip in enumerate(flips) if minute <= at]
    for minute, (scope, is_on, length) in reversed(list(enumerate(made))):
        if scope and fnmatchcase(str(key), scope):
            if not is_on and length and minute + length <= at:
                ran_out.add(scope)
            elif is_on or scope not in ran_out:
                return is_on
    return next((is_on for scope, is_on, _ in reversed(made) if scope is None), False)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(SCOPES), st.booleans(), st.sampled_from([0, 2, 9])), max_size=9))
def test_any_old_pauses_mean_what_they_meant(tmp_path_factory, flips):
    def minute(number):
        return f"'{START + timedelta(minutes=number):%Y-%m-%d %H:%M:%S.%f}'"

    rows = (
        f"INSERT INTO fsc_flips VALUES ({n}, {repr(scope) if scope else 'NULL'}, {on:d}, 'tester',"
        f" {minute(n)}, '', {minute(n + length) if length and scope and not on else 'NULL'})"
        for n, (scope, on, length) in enumerate(flips)
    )
    file = old_sqlite(tmp_path_factory.mktemp("old") / "ledger.db", "DELETE FROM fsc_flips", *rows)
    with closing(Ledger(file, takes_over=True)) as ledger, ledger.read() as db:
        known = pauses.read(db)

    for at in range(20):
        now = START + timedelta(minutes=at)
        assert [known.position(key, now).is_on for key in KEYS] == [was_on(flips, key, at) for key in KEYS]


def test_an_upgrade_that_is_killed_leaves_the_ledger_as_it_was(tmp_path):
    many = """WITH RECURSIVE n(i) AS (SELECT 1000 UNION ALL SELECT i + 1 FROM n WHERE i < 150000)
        INSERT INTO fsc_slots (id, revision, repo, workflow, due_at, cause, request, state, reason, missed,
            unclear_replies, attempt, retries_used)
        SELECT i, i, 'acme/old', 'job', datetime(i, 'unixepoch'), 'schedule', '{}', 'failed',
            'The run failed.', 0, 0, 1, 0 FROM n"""
    file = old_sqlite(tmp_path / "ledger.db", many)
    script = (
        f"import pathlib, {Ledger.__module__} as d; d.Ledger(pathlib.Path({str(file)!r}), takes_over=True)"
    )

    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True) as upgrade:
        progress = [upgrade.stderr.readline() for _ in range(2)]
        upgrade.send_signal(signal.SIGKILL)

    assert [line.split()[3] for line in progress] == ["0%", "67%"]
    with closing(sqlite3.connect(file)) as db:
        assert db.execute(
            "SELECT * FROM fsc_version, (SELECT count(not_before) FROM fsc_slots)"
        ).fetchall() == [("0001", 5)]
    with closing(Ledger(file, takes_over=True)) as ledger, ledger.read() as db:
        assert slots.newest(db, Key("acme/old", "job"), 1)[0].reason_code is Reason.RUN_FAILED


def test_a_command_does_not_upgrade_the_ledger_under_an_older_scheduler(tmp_path):
    file, stop = old_sqlite(tmp_path / "ledger.db"), threading.Event()

    def beat():
        with closing(sqlite3.connect(file)) as db, db:
            value = json.dumps({"worked_at": utc_now().isoformat(), "error": None})
            db.execute("UPDATE fsc_facts SET value = ? WHERE name = 'beat follow'", [value])

    def keep_beating():
        while not stop.wait(0.2):
            beat()

    beat()
    (scheduler := threading.Thread(target=keep_beating)).start()
    try:
        with pytest.raises(UserError, match="An older scheduler is running"):
            Ledger(file)
    finally:
        stop.set()
        scheduler.join()
