"""Running a migration in a test, and writing the export that it reads."""

import csv
import io

from fsc_orchestration.migrate.plan import plan_migration
from fsc_orchestration.times import parse_instant
from tests.schedules.repos import write

NOW = parse_instant("2027-01-04")


def migrate(folder, export=None, owner=None):
    """Apply a migration, see that a second would change nothing, and give what the first said."""
    migration = plan_migration(folder, export=export, owner=owner, now=NOW)
    for change in migration.changes:
        change.write()
    assert plan_migration(folder, export=export, owner=owner, now=NOW).changes == []
    return "\n".join(map(str, migration.problems))


def snapshot(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def call(file="load.yml", repo="models", body="NULL"):
    return f"github_actions.workflow_dispatches('acme', '{repo}', '{file}', {body})"


def task(workflow="load", cron="5 * * * * UTC", repo="models", **columns):
    definition = f"""DECLARE
  reply RESULTSET; code STRING; -- it's the HTTP status
BEGIN
  reply := (SELECT {call(f"{workflow}.yml", repo)}:status_code::int);
  SELECT MAX($1) INTO :code FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()));
  CALL SYSTEM$SET_RETURN_VALUE(:code);
END;"""
    return {
        "created_on": "2026-05-01 10:00:00.000 -0700",
        "name": f"TRIGGER_{workflow.upper()}",
        "database_name": "PROD",
        "schema_name": "GITHUB_ACTIONS",
        "schedule": f"USING CRON {cron}",
        "predecessors": "[]",
        "state": "started",
        "definition": definition,
        "condition": "",
        "task_relations": '{"Predecessors":[]}',
    } | columns


def export_text(*tasks, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([task().keys(), *(own.values() for own in tasks)])
    return text.getvalue()


def export(folder, *tasks):
    return write(folder / "tasks.csv", export_text(*tasks))
