"""The real dispatcher, follower and ledger against the stand-in, on a clock that a test moves.

with Rig(tmp_path) as rig:                       # It is 09:59 on 2027-01-04.
    rig.schedule("ingest,0 * * * *,2", columns="retries", script=Outcome("failure"))
    rig.run_until("10:05")
    assert rig.states("ingest") == [State.FAILED]
"""

import csv
import sqlite3
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from fnmatch import fnmatchcase

from fsc_orchestration.config import Config, GitHubSettings, Repo
from fsc_orchestration.dispatch.backfill import plan_backfill, record_backfill
from fsc_orchestration.dispatch.csv_sync import read_folders, reload, with_stored_spelling
from fsc_orchestration.dispatch.dispatcher import Dispatcher
from fsc_orchestration.github.auth import read_credentials
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.session import Session
from fsc_orchestration.ledger import pauses, slots, stored_schedules
from fsc_orchestration.ledger.database import open_ledger
from fsc_orchestration.runs.poller import RunPoller
from fsc_orchestration.schedules.loader import SEED_PATHS
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.schedules.repo_files import WORKFLOWS_FOLDER
from fsc_orchestration.testing.github import FakeGitHub
from tests.simulation.parts import Clock, InlineExecutor, MemoryTransport, WallClock

REPO = "acme/models"
START = datetime(2027, 1, 4, 9, 59, tzinfo=UTC)
TICK_SECONDS = 5


class Scheduler:
    """One scheduler process. All that it knows beyond the ledger dies with it."""

    def __init__(self, config, ledger, transport, clock, dispatch_pool=None, url="http://127.0.0.1"):
        self.github = GitHub(Session(url, transport, read_credentials(config), clock))
        pool = dispatch_pool or InlineExecutor()
        self.dispatcher = Dispatcher(ledger, self.github, config.github, pool=pool, sleep=clock.sleep)
        self.poller = RunPoller(ledger, self.github, config.github, pool=InlineExecutor())

    def tick(self):
        while self.dispatcher.step():
            pass
        self.poller.run()


class Rig:
    """`env` adds to the environment, and `settings` are those of [github]. `after_tick` takes callables."""

    def __init__(self, folder, *, start=START, env=None, stand_in=FakeGitHub, **settings):
        self.folder, self.clock = folder, Clock(start)
        self.wall_clock, self.stand_in = WallClock(self.clock), stand_in(self.clock)
        self.transport = MemoryTransport(self.stand_in, self.clock.sleep)
        self.config = Config(
            file=folder / "fsc.toml",
            home=folder / ".fsc",
            github=GitHubSettings(**settings),
            env={"GITHUB_TOKEN": "ghp_rig", "START_GHA_TASKS": "true", **(env or {})},
        )
        self.ledger = open_ledger(self.config)
        self.url, self.after_tick = "http://127.0.0.1", []
        self.restart()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.ledger.close()

    def restart(self):
        self.scheduler = self.new_scheduler()

    def new_scheduler(self):
        return Scheduler(self.config, self.ledger, self.transport, self.wall_clock, url=self.url)

    def schedule(self, *rows, repo=REPO, columns="", **workflow_settings):
        """Write a repo's CSV and load it. Workflows that the stand-in lacks are made with those settings."""
        if not self.config.repo(repo):
            added = Repo(name=repo, path=self.folder / repo)
            self.config = replace(self.config, repos=(*self.config.repos, added))
            self.stand_in.add_repo(repo)
        (files := self.folder / repo / WORKFLOWS_FOLDER).mkdir(parents=True, exist_ok=True)
        for name, *_ in csv.reader(rows):
            (files / f"{name}.yml").touch()
            if f"{name}.yml" not in self.stand_in.repos_by_name[repo].workflows:
                self.stand_in.add_workflow(repo, f"{name}.yml", **workflow_settings)
        seed = self.folder / repo / SEED_PATHS[0]
        seed.parent.mkdir(parents=True, exist_ok=True)
        seed.write_text("\n".join([f"workflow_name,workflow_schedule,{columns}".rstrip(","), *rows, ""]))
        self.reload()

    def reload(self):
        self.config = with_stored_spelling(self.ledger, self.config)
        reload(self.ledger, self.config, read_folders(self.config), self.wall_clock)

    def workflow(self, name, repo=REPO):
        """Give the stand-in's workflow, whose `script`, `state` and so on a test may change."""
        return self.stand_in.repos_by_name[repo].workflows[f"{name}.yml"]

    def flip(self, scope="*", *, on, by="tester", **details):
        with self.ledger.write() as db:
            if on:
                keys = [key for key in stored_schedules.entries(db) if fnmatchcase(str(key), scope)]
                pauses.resume(db, scope, keys, by=by, now=self.wall_clock(), **details)
            else:
                pauses.pause(db, scope, by=by, now=self.wall_clock(), **details)

    def backfill(self, start, end, scope="*", **options):
        start, end = (self.at(each) if isinstance(each, str) else each for each in (start, end))
        with self.ledger.write() as db:
            chosen = [
                e.schedule for key, e in stored_schedules.entries(db).items() if fnmatchcase(str(key), scope)
            ]
            found = plan_backfill(db, chosen, start, end, now=self.wall_clock(), **options)
            return record_backfill(db, found, by="tester", now=self.wall_clock())

    def at(self, text):
        """Read "10:05" or "10:05:30" as that time on the clock's day."""
        return datetime.combine(self.clock().date(), time.fromisoformat(text), UTC)

    def tick(self):
        self.scheduler.tick()
        for action in self.after_tick:
            action()

    def run_until(self, end, *, every=TICK_SECONDS):
        """Tick on each multiple of `every` seconds, up to and including `end`."""
        end = self.at(end) if isinstance(end, str) else end
        while self.clock() < end:
            self.clock.sleep(
                min(every - self.clock().timestamp() % every, (end - self.clock()).total_seconds())
            )
            self.tick()

    def run_for(self, *, every=TICK_SECONDS, **span):
        self.run_until(self.clock() + timedelta(**span), every=every)

    def down_until(self, end):
        """Let time pass with no scheduler, then start a new one. It has not ticked yet."""
        self.clock.now = self.at(end) if isinstance(end, str) else end
        self.restart()

    def back_up(self):
        """Copy the SQLite ledger, and give the function that puts the copy back."""
        copy = sqlite3.connect(":memory:")
        with self.ledger.read() as db:
            db.connection.driver_connection.backup(copy)

        def restore():
            with self.ledger.read() as db:
                copy.backup(db.connection.driver_connection)

        return restore

    def slots(self, workflow=None, repo=REPO):
        """Oldest first: one workflow's, or all."""
        with self.ledger.read() as db:
            return slots.history(db, workflow and [Key(repo, workflow)], limit=10**9)[::-1]

    def open_slots(self):
        with self.ledger.read() as db:
            return slots.in_states(db)

    def states(self, workflow=None, repo=REPO):
        return [slot.state for slot in self.slots(workflow, repo)]

    def runs(self, workflow=None, repo=REPO):
        """The stand-in's runs, oldest first: one workflow's, or all."""
        return self.stand_in.runs(repo, f"{workflow}.yml") if workflow else self.stand_in.runs()

    def dispatches(self):
        return [request for request in self.stand_in.requests if request.is_dispatch]
