"""The demo's GitHub: the stand-in, with a runner that runs real dbt."""

import math
import time
from collections import deque
from contextlib import ExitStack, closing
from datetime import datetime, timedelta
from typing import NoReturn
from urllib.parse import urlsplit

import duckdb
import msgspec
from msgspec import Struct

from fsc_orchestration.config import Config
from fsc_orchestration.dbt.runner.commands import Command
from fsc_orchestration.dbt.runner.prepare import prepare_project
from fsc_orchestration.dbt.runner.project import Project, duckdb_turn
from fsc_orchestration.demo.layout import ANALYTICS, COMMANDS, TRANSFERS
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger import slots, transitions
from fsc_orchestration.ledger.database import open_ledger
from fsc_orchestration.ledger.model import UNDER_WAY, Reason, State
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.testing.github import FakeGitHub, Outcome, serve
from fsc_orchestration.testing.github.model import RunState
from fsc_orchestration.times import utc_now

# Long enough to be seen running.
_SHORTEST_RUN = timedelta(seconds=5)
_RUNS_FILE, _RUNS_KEPT = "runs.jsonl", 2_000
# Stands for the table that was built before the mistake was made.
_LAST_GOOD_TABLE = """create table if not exists token_recipients as
    select distinct symbol, cast(null as bigint) as recipients from token_transfers"""


class _KeptRun(Struct):
    """A run's page, stored so that links to it outlive a restart."""

    id: int
    key: Key
    created_at: datetime
    outcome: Outcome


class _Runner:
    """Runs dbt once for each version of the models, and repeats that log until a file changes."""

    def __init__(self, config: Config) -> None:
        self._projects = {repo.name: Project(config, repo) for repo in config.repos}
        self._database = self._projects[ANALYTICS].folder / "analytics.duckdb"
        self._last: dict[Key, tuple[object, Outcome]] = {}

    def outcome(self, key: Key) -> Outcome:
        files = (file for each in self._projects.values() for file in (each.folder / "models").rglob("*"))
        version = {file: file.stat().st_mtime_ns for file in files if file.is_file()}
        if key not in self._last or self._last[key][0] != version:
            try:
                self._last[key] = version, self._run_dbt(key)
            except UserError as error:
                self._last[key] = version, Outcome("failure", log=str(error))
        return self._last[key][1]

    def _run_dbt(self, key: Key) -> Outcome:
        project, command = self._projects[key.repo], Command(tuple(COMMANDS[key].split()))
        for each in self._projects.values():
            prepare_project(each)
        with (
            project.packages_turn(),
            duckdb_turn(self._database),
            project.scratch() as scratch,
            project.start(command, scratch, "text") as process,
        ):
            log = process.communicate()[0].decode(errors="replace")
            if key == TRANSFERS and not process.returncode:
                with duckdb.connect(self._database) as database:
                    database.execute(_LAST_GOOD_TABLE)
        return Outcome("failure" if process.returncode else "success", log=log)


def play_github(config: Config) -> NoReturn:
    address, github, runner = (
        urlsplit(config.env["GITHUB_API_URL"]),
        _restored_github(config),
        _Runner(config),
    )
    with ExitStack() as stack:
        try:
            stack.enter_context(serve(github, address.port or 0))
        except OSError:
            raise SystemExit(
                f"The demo's GitHub cannot listen on {address.netloc}. Stop the other `fsc dev`"
                f" in this folder, or delete {config.home}."
            ) from None
        seen = {run.id for run in github.runs()}
        _close_forgotten_runs(config, github)
        runner.outcome(TRANSFERS)  # Every other table is made from this one.
        while True:
            for run in github.runs():
                if run.id not in seen:
                    seen.add(run.id)
                    _keep(config, run, Outcome("cancelled", log="The run was stopped."))
                if not run.conclusion and utc_now() - run.created_at > _SHORTEST_RUN:
                    outcome = runner.outcome(_key_of(run))
                    if github.finish_with(run.id, outcome):
                        _keep(config, run, outcome)
            time.sleep(1)


def _key_of(run: RunState) -> Key:
    return Key(run.repo, run.file.removesuffix(".yml"))


def _keep(config: Config, run: RunState, outcome: Outcome) -> None:
    with (config.home / _RUNS_FILE).open("ab") as file:
        file.write(msgspec.json.encode(_KeptRun(run.id, _key_of(run), run.created_at, outcome)) + b"\n")


def _restored_github(config: Config) -> FakeGitHub:
    github, file = FakeGitHub(keep_requests=0, keep_runs=_RUNS_KEPT), config.home / _RUNS_FILE
    for repo in config.repos:
        github.add_repo(repo.name)
    for key in COMMANDS:
        github.add_workflow(key.repo, f"{key.workflow}.yml", script=Outcome(duration=math.inf))
    file.touch()
    with file.open("rb") as lines:
        newest = deque(
            (line for line in lines if line.endswith(b"\n")), maxlen=2 * _RUNS_KEPT * len(COMMANDS)
        )
    file.write_bytes(b"".join(newest))
    for run in {
        run.id: run for run in (msgspec.json.decode(line, type=_KeptRun) for line in newest)
    }.values():
        github.restore_run(run.key.repo, f"{run.key.workflow}.yml", run.id, run.created_at, run.outcome)
    return github


def _close_forgotten_runs(config: Config, github: FakeGitHub) -> None:
    """Or a run that stopping the demo cut short would count as a failure."""
    stopped = {run.id for run in github.runs() if run.conclusion == "cancelled"}
    with closing(open_ledger(config)) as ledger, ledger.write() as db:
        for slot in slots.in_states(db, UNDER_WAY):
            if slot.run_id and (slot.run_id in stopped or slot.run_id not in github.runs_by_id):
                asked = transitions.request_cancel(db, slot, "a restart", now := utc_now()) or slot
                reason = "The demo stopped."
                transitions.close(db, asked, State.CANCELLED, Reason.CANCELLED_ON_REQUEST, reason, now)
