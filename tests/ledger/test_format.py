import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from fsc_orchestration.config import Config
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger.database import VERSION_TABLE, open_ledger
from fsc_orchestration.ledger.schema import metadata


def config_of(folder, **env):
    return Config(file=folder / "fsc.toml", home=folder / ".fsc", env=env)


def test_the_migrations_build_exactly_the_schema(rig):
    with rig.ledger.read() as db:
        context = MigrationContext.configure(db, opts={"version_table": VERSION_TABLE})

        assert compare_metadata(context, metadata) == []


def test_a_ledger_from_a_newer_version_is_refused_untouched(rig):
    rig.schedule("ingest,0 * * * *")
    rig.run_until("10:00:10")
    with rig.ledger.write() as db:
        db.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '0999'"))
    before = rig.slots()

    with pytest.raises(UserError, match=r"newer fsc-orchestration \(format 0999.*Upgrade"):
        open_ledger(rig.config)

    with rig.ledger.read() as db:
        assert db.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}")) == "0999"
    assert rig.slots() == before != []


def test_processes_that_start_together_create_one_ledger(tmp_path, env):
    script = f"""
import alembic.command, pathlib
from fsc_orchestration.config import Config
from fsc_orchestration.ledger import system_state
from fsc_orchestration.ledger.database import open_ledger
print(flush=True)
input()
ledger = open_ledger(Config(file=pathlib.Path(), home=pathlib.Path({str(tmp_path / ".fsc")!r}), env={env!r}))
with ledger.write() as db:
    system_state.note_new_schedules_version(db)
    version = system_state.schedules_version(db)
print(version)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    processes = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write("\n")

    assert sorted(process.communicate()[0].strip() for process in processes) == ["1", "2", "3"]


def test_a_file_that_is_no_database_gets_a_plain_error_and_is_kept(tmp_path):
    file = config_of(tmp_path).make_home() / "ledger.db"
    file.write_text("notes\n" * 100)

    with pytest.raises(UserError, match=r"ledger\.db\) cannot be used: file is not a database"):
        open_ledger(config_of(tmp_path))
    assert file.read_text() == "notes\n" * 100


@pytest.mark.parametrize(
    ("url", "message"),
    [
        pytest.param("mysql://fsc:hunter2@127.0.0.1:9/fsc", "not a PostgreSQL URL", id="another database"),
        pytest.param("postgres://fsc:a@127.0.0.1:9/hunter2@127.0.0.1:9/fsc", "as %40", id="@ in it"),
        pytest.param("hunter2", "not a PostgreSQL URL", id="no URL"),
        pytest.param("postgres://fsc:hunter2@127.0.0.1:9/fsc", "fsc on 127.0.0.1. cannot be used", id="down"),
    ],
)
def test_a_bad_database_url_is_explained_without_its_password(tmp_path, url, message):
    with pytest.raises(UserError, match=message) as error:
        open_ledger(config_of(tmp_path, FSC_DATABASE_URL=url))

    assert "hunter2" not in str(error.value)
