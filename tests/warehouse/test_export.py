import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import timedelta

import pytest

from fsc_orchestration.config import WarehouseSettings
from fsc_orchestration.defs.dbt.warehouse import open_warehouse
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger import slots, stored_schedules, transitions
from fsc_orchestration.ledger.database import open_ledger, sqlite_file
from fsc_orchestration.ledger.model import State
from fsc_orchestration.warehouse.export import export
from fsc_orchestration.warehouse.tables import SCHEDULES
from fsc_orchestration.warehouse.to_snowflake import ROWS_PER_INSERT
from tests.servers import postgres
from tests.warehouse.warehouses import NOW, hour, model_result, plain, run, schedule, slot


def test_only_new_and_changed_slots_are_sent_again(warehouse):
    assert warehouse.export() == (0, 0, 0)
    warehouse.record(run(1), run(2), slot(3, State.RUNNING))
    assert warehouse.export(batch_size=2).slots == 3
    assert warehouse.export().slots == 0

    with warehouse.ledger.write() as db:
        transitions.close(db, *slots.in_states(db), State.FAILED, None, "", hour(12))
    warehouse.record(slot(4, State.WAITING))

    assert warehouse.export().slots == 2
    assert warehouse.exported("state") == [("succeeded",), ("succeeded",), ("failed",), ("waiting",)]


def test_values_arrive_unchanged(warehouse):
    text = 'it\'s "%s" \\n ; -- ${x} é 🙂\nNULL'
    due_at = hour(1) + timedelta(microseconds=7)
    warehouse.record(
        run(1, due_at=due_at, reason=text, run_id=2**53 + 1, sent_at=due_at), slot(2, State.PAUSED)
    )

    warehouse.export()

    assert warehouse.exported("due_at, reason, run_id, lag_seconds, duration_seconds, ended_at is null") == [
        (plain(due_at), text, 2**53 + 1, 0, 90, False),
        (plain(hour(2)), "", None, None, None, True),
    ]


def test_a_removed_schedule_goes_and_pruned_history_stays(warehouse):
    warehouse.record(run(1), run(2), schedules=[schedule()])
    assert warehouse.export() == (2, 1, 0)
    with warehouse.ledger.write() as db:
        stored_schedules.remove(db, [schedule().key])
        assert slots.prune(db, NOW, limit=10) == 1

    warehouse.export()

    assert warehouse.query("select * from github_actions.fsc_schedules") == []
    assert warehouse.exported("run_id") == [(1,), (2,)]


def test_slots_that_share_a_due_time_stay_apart_and_each_keeps_its_row(warehouse):
    warehouse.record(run(1), run(1, State.RUNNING, sequence=1, run_id=2))
    warehouse.export()
    with warehouse.ledger.write() as db:
        transitions.close(db, *slots.in_states(db), State.FAILED, None, "", hour(12))

    warehouse.export()

    assert warehouse.exported("due_at, state") == [
        (plain(hour(1)), "succeeded"),
        (plain(hour(1)) + timedelta(microseconds=1), "failed"),
    ]


def test_a_role_creates_only_what_is_missing(snow):
    snow.query("create schema github_actions")
    snow.record(run(1))
    snow.server.refused = "create schema"
    assert snow.export().slots == 1

    snow.record(run(2))
    snow.server.refused = "create (schema|table)"
    assert snow.export().slots == 1


def test_a_warehouse_of_the_first_release_gains_a_table_and_keeps_its_rows(warehouse):
    warehouse.record(run(1))
    warehouse.export()
    warehouse.query("drop table github_actions.fsc_model_results")
    warehouse.record(run(2), results=[model_result(2), model_result(2, "passed", test="unique_id")])

    assert warehouse.export() == (1, 0, 1)
    assert warehouse.exported("run_id") == [(1,), (2,)]


def test_a_dropped_table_is_filled_again(duck):
    duck.record(run(1), run(2))
    duck.export()
    duck.query("drop table github_actions.fsc_slots")

    assert duck.export().slots == 2
    assert duck.exported("run_id") == [(1,), (2,)]


def test_a_restored_ledger_that_reuses_revisions_loses_nothing(duck, tmp_path):
    duck.record(run(1))
    duck.export()
    duck.ledger.close()
    shutil.copy(sqlite_file(duck.config), tmp_path / "backup")
    duck.record(run(2), run(3))
    duck.export()
    duck.ledger.close()
    shutil.copy(tmp_path / "backup", sqlite_file(duck.config))

    duck.record(run(4), run(5), run(6))

    assert duck.export().slots == 3
    assert duck.exported("run_id") == [(number,) for number in range(1, 7)]


@contextmanager
def cut_off(warehouse, at_statement, after):
    """The real warehouse, where the export is interrupted just after its `after`th statement of a kind."""
    with open_warehouse(warehouse.config) as writer:
        seen = []

        def execute(sql):
            result = writer.execute(sql)
            seen.append(sql.split()[0])
            if seen[-1] == at_statement and seen.count(at_statement) == after:
                raise KeyboardInterrupt
            return result

        yield replace(writer, execute=execute)


def test_an_export_that_is_cut_off_resumes_and_doubles_nothing(warehouse):
    warehouse.record(*map(run, range(5)))
    with pytest.raises(KeyboardInterrupt):
        export(warehouse.ledger, cut_off(warehouse, "merge", after=2), NOW, batch_size=2)

    assert warehouse.export().slots == 3
    assert warehouse.exported("run_id") == [(number,) for number in range(5)]


def test_an_export_that_is_cut_off_never_leaves_the_schedules_empty(warehouse):
    warehouse.record(schedules=[schedule()])
    warehouse.export()

    with pytest.raises(KeyboardInterrupt):
        export(warehouse.ledger, cut_off(warehouse, "delete", after=1), NOW)

    assert warehouse.query(f"select workflow from github_actions.{SCHEDULES.name}") == [("core",)]


def test_a_second_export_stands_back(duck):
    duck.record(run(1))
    with duck.ledger.turn("export"):
        assert duck.export() is None
    assert duck.export().slots == 1


def test_a_ledger_on_postgresql_is_exported(duck):
    with postgres() as server:
        config = replace(duck.config, env={"FSC_DATABASE_URL": server.new_database()})
        with closing(open_ledger(config)) as duck.ledger:
            duck.record(run(1), schedules=[schedule()])
            assert [duck.export(), duck.export()] == [(1, 1, 0), (0, 1, 0)]

    assert duck.exported("due_at") == [(plain(hour(1)),)]


@pytest.mark.parametrize(
    ("file", "schema"),
    [
        pytest.param("github_actions.duckdb", "github_actions", id="file named as the schema"),
        pytest.param("my data.v2.duckdb", 'odd "one"; --', id="names that need quotes"),
    ],
)
def test_any_file_and_schema_name_will_do_on_duckdb(duck, file, schema):
    duck.config = replace(duck.config, warehouse=WarehouseSettings(path=duck.folder / file, schema=schema))
    duck.record(run(1))

    duck.export()

    assert duck.query(
        "select schema_name, estimated_size from duckdb_tables where table_name = 'fsc_slots'"
    ) == [(schema, 1)]


def test_a_file_that_another_program_holds_is_named_and_caught_up_later(duck):
    duck.export()
    duck.record(run(1))
    hold = "import duckdb, sys; db = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", hold, duck.config.warehouse.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with pytest.raises(UserError, match=r"(?s)analytics\.duckdb cannot be written.*Close any program"):
            duck.export()

    assert duck.export().slots == 1


def test_a_file_that_is_no_database_is_left_as_it_is(duck):
    file = duck.config.warehouse.path
    file.parent.mkdir()
    file.write_text("my notes\n" * 1000)

    with pytest.raises(UserError, match="cannot be written"):
        duck.export()

    assert file.read_text() == "my notes\n" * 1000


@pytest.mark.parametrize("name", ["notes.csv", "other.db"])
def test_a_file_of_another_format_is_refused(duck, name):
    file = duck.folder / name
    duck.record(run(1))
    duck.ledger.close()
    if name.endswith(".db"):
        shutil.copy(sqlite_file(duck.config), file)
    else:
        file.write_text("a,b\n1,2\n")
    before = file.read_bytes()
    duck.config = replace(duck.config, warehouse=WarehouseSettings(path=file))

    with pytest.raises(UserError, match="cannot be written"):
        duck.export()

    assert file.read_bytes() == before


def test_more_rows_than_one_snowflake_statement_holds(snow):
    count = ROWS_PER_INSERT + 1
    snow.record(*(slot(1, due_at=NOW + timedelta(minutes=n), run_id=n) for n in range(count)))

    snow.export()

    assert snow.exported("run_id") == [(n,) for n in range(count)]
