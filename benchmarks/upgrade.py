"""Migrating a large ledger of the first format: killed halfway, and then to the end."""

import argparse
import sqlite3
import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg2

from benchmarks.scheduler import print_figures
from tests.ledger.test_upgrade import RELEASED
from tests.product.harness import Product, write_repo
from tests.servers import postgres

# 527 workflows whose rows lie scattered. One in ten has inputs, and one run in twenty fails.
_FILL = """WITH RECURSIVE n(i) AS (SELECT 1000 UNION ALL SELECT i + 1 FROM n WHERE i < 999 + {slots})
    INSERT INTO fsc_slots (id, revision, repo, workflow, due_at, sent_at, started_at, ended_at, run_id,
        run_url, cause, request, state, reason, missed, unclear_replies, attempt, retries_used)
    SELECT i, i, 'acme/repo' || i % 527 / 13, 'dbt_run_' || i % 527, {at}, {at}, {at}, {at}, i,
        'https://github.com/acme/repo/actions/runs/' || i, 'schedule',
        CASE WHEN i % 527 < 53 THEN '{{"inputs":{{"mode":"full"}}}}' ELSE '{{}}' END,
        CASE WHEN i % 20 = 0 THEN 'failed' ELSE 'succeeded' END,
        CASE WHEN i % 20 = 0 THEN 'The run failed.' ELSE '' END, false, 0, 1, 0 FROM n"""
_COUNT = "SELECT version_num, (SELECT count(*) FROM fsc_slots) FROM fsc_version"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, default=3_000_000)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        write_repo(folder, "workflow_name,workflow_schedule\n")
        product = Product(folder, "http://127.0.0.1:9")
        if options.postgres:
            url = product.env["FSC_DATABASE_URL"] = stack.enter_context(postgres()).new_database()
            db = stack.enter_context(closing(psycopg2.connect(url)))
            db.autocommit, at = True, "timestamp '2026-01-01' + i * interval '10 s'"
            (cursor := db.cursor()).execute((RELEASED / "postgres.sql").read_text())
        else:
            (folder / ".fsc").mkdir()
            db = stack.enter_context(
                closing(sqlite3.connect(folder / ".fsc/ledger.db", isolation_level=None))
            )
            cursor, at = (
                db.executescript((RELEASED / "sqlite.sql").read_text()),
                "datetime(i * 10, 'unixepoch')",
            )
        cursor.execute(_FILL.format(slots=options.slots, at=at))

        def contents():
            cursor.execute(_COUNT)
            return "format {}, {:,} slots".format(*cursor.fetchall()[0])

        figures = {"before": contents()}
        command = [product.executable, "history", "--limit", "1"]
        with subprocess.Popen(
            command, cwd=folder, env=product.env, stderr=subprocess.PIPE, text=True
        ) as first:
            next(line for line in first.stderr if "index 1" in line)
            first.kill()
        figures["after SIGKILL, with every slot converted"] = contents()
        began = time.perf_counter()
        progress = product.fsc(*command[1:]).stderr.count("Upgrading the ledger")
        figures["upgrade"] = f"{time.perf_counter() - began:.0f} s, with {progress} lines of progress"
        print_figures(figures | {"after": contents()})


if __name__ == "__main__":
    main()
