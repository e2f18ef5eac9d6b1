"""The real `fsc dev` on a fleet of repos and the loopback GitHub, and a cheap view into it."""

import sqlite3
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg2

from benchmarks.fleet import write_fleet
from benchmarks.measure import REPLY_SECONDS
from fsc_orchestration.testing.github import FakeGitHub, Outcome, serve
from tests.product.harness import Product


@dataclass
class Scheduler:
    product: Product
    github: FakeGitHub
    seconds_to_ui: float
    database: str | None
    """PostgreSQL's URL, if that is where it keeps its state."""

    @property
    def pids(self):
        return [self.product.process.pid]

    def query(self, database, sql):
        if self.database:
            with closing(psycopg2.connect(self.database)) as db, db.cursor() as cursor:
                cursor.execute(sql)
                return cursor.fetchall()
        file = self.product.folder / ".fsc" / database
        with closing(sqlite3.connect(f"file:{file}?mode=ro", uri=True, timeout=30)) as db:
            return db.execute(sql).fetchall()

    def ended_dagster_runs(self):
        return self.query("dagster/runs.db", "select count(*) from runs where end_time is not null")[0][0]

    def failed_ticks(self):
        return self.query("dagster/schedules.db", "select count(*) from job_ticks where status = 'FAILURE'")[
            0
        ][0]


@contextmanager
def scheduler(rows, *, settings="", script=None, arrange=None, database=None, **env):
    """`arrange` may add to the folder before the start."""
    github = FakeGitHub()
    github.latency = REPLY_SECONDS
    for repo in {row.repo for row in rows}:
        github.add_repo(repo)
    for row in rows:
        github.add_workflow(row.repo, f"{row.workflow}.yml", script=script or Outcome(duration=2))
    with TemporaryDirectory() as folder, serve(github) as api_url:
        with write_fleet(rows, Path(folder)).open("a") as config:
            config.write(f"\n{settings}\n")
        if arrange:
            arrange(Path(folder))
        product, began = Product(folder, api_url, **env), time.monotonic()
        try:
            product.start()
            yield Scheduler(product, github, time.monotonic() - began, database)
        finally:
            product.stop()


def print_figures(figures):
    print("\n| measure | figure |\n|---|---|")
    for name, figure in figures.items():
        print(f"| {name} | {figure} |", flush=True)
