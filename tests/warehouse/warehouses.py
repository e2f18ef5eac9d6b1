"""A ledger with a warehouse of each kind, and the rows that tests put in it."""

from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import duckdb

from fsc_orchestration.config import load_config
from fsc_orchestration.defs.dbt.warehouse import open_warehouse
from fsc_orchestration.ledger import node_results, pauses, slots, stored_schedules
from fsc_orchestration.ledger.database import open_ledger
from fsc_orchestration.ledger.model import Slot, State
from fsc_orchestration.ledger.node_results import NodeResult
from fsc_orchestration.schedules.model import Schedule, Trigger
from fsc_orchestration.warehouse.export import export
from tests.dbt_package.snowflake_stand_in import snowflake_stand_in

REPO = "acme/models"
NOW = datetime(2027, 1, 4, 12, 30, tzinfo=UTC)


def hour(number):
    return NOW.replace(hour=number, minute=0)


def plain(instant):
    return instant.replace(tzinfo=None)


def slot(number, state=State.SUCCEEDED, **fields):
    return Slot(**{"repo": REPO, "workflow": "core", "due_at": hour(number), "state": state} | fields)


def run(number, state=State.SUCCEEDED, **fields):
    """A slot that was sent a quarter of a second late, and ran for 90 seconds."""
    due_at = hour(number)
    facts = {
        "sent_at": due_at + timedelta(seconds=0.25),
        "http_status": 200,
        "run_id": number,
        "run_url": f"https://github.example/runs/{number}",
        "started_at": due_at + timedelta(seconds=10),
        "ended_at": due_at + timedelta(seconds=100),
        "conclusion": "success" if state is State.SUCCEEDED else "failure",
    }
    return slot(number, state, **facts | fields)


def schedule(workflow="core", *triggers, repo=REPO):
    return Schedule(repo=repo, workflow=workflow, triggers=triggers or (Trigger(cron="0 * * * *"),))


def model_result(number, status="built", **fields):
    facts = {
        "repo": REPO,
        "relation": "analytics.silver.blocks",
        "finished_at": hour(number),
        "last_built_at": hour(number) if status == "built" else None,
        "workflow": "core",
    }
    return NodeResult(status=status, **facts | fields)


class Warehouse:
    def __init__(self, folder, settings, env, server=None):
        (folder / "fsc.toml").write_text(f"[warehouse]\n{settings}\n")
        self.folder, self.config = folder, load_config(folder / "fsc.toml", env)
        self.ledger = open_ledger(self.config)
        self.server, self.query = server, server.query if server else self._query_file

    def record(self, *new, schedules=(), results=()):
        with self.ledger.write() as db:
            pauses.record_start_variable(db, True, hour(0))
            stored_schedules.add(db, schedules)
            slots.add(db, new)
            for result in results:
                node_results.save(db, [result])

    def export(self, **options):
        return export(self.ledger, open_warehouse(self.config), NOW, **options)

    def pretend_just_exported(self, ago=timedelta()):
        """The views judge an export's age by the warehouse's own clock."""
        self.query(
            f"update github_actions.fsc_schedules set exported_at = '{plain(datetime.now(UTC) - ago)}'"
        )

    def exported(self, columns):
        return self.query(f"select {columns} from github_actions.fsc_slots order by due_at")

    def close(self):
        self.ledger.close()

    def _query_file(self, sql):
        with duckdb.connect(self.config.warehouse.path) as db:
            return db.execute(sql).fetchall()


@contextmanager
def warehouse_of(kind, folder):
    if kind == "duckdb":
        with closing(Warehouse(folder, 'path = "project/analytics.duckdb"', {})) as warehouse:
            yield warehouse
    else:
        with (
            snowflake_stand_in() as server,
            closing(Warehouse(folder, 'kind = "snowflake"', server.env, server)) as warehouse,
        ):
            yield warehouse
