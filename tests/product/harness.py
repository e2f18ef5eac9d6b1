"""The real `fsc dev` in a folder of its own, driven as a user would: by commands and Dagster's API."""

import json
import os
import re
import signal
import subprocess
import sysconfig
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import requests

from fsc_orchestration.testing.github import FakeGitHub
from tests.servers import free_port

SCRIPTS = Path(sysconfig.get_path("scripts"))
CSV = "data/github_actions__workflows.csv"
# Generous, because the machine may be busy. No test is about speed.
PATIENCE = 240

_RUNS = """query($filter: RunsFilter) { runsOrError(filter: $filter) { ... on Runs { results {
    id jobName status startTime endTime tags { key value } } } } }"""
_SCHEDULES = """query($in: RepositorySelector!) { schedulesOrError(repositorySelector: $in) {
    ... on Schedules { results { name cronSchedule scheduleState { id status } } } } }"""
_LOCATIONS = """{ workspaceOrError { ... on Workspace { locationEntries {
    name locationOrLoadError { __typename } } } } }"""
_TICKS = """query($it: SensorSelector!) { sensorOrError(sensorSelector: $it) { ... on Sensor {
    sensorState { id ticks(limit: 1, statuses: [SKIPPED]) { timestamp } } } } }"""
_SCHEDULE_TICKS = """query($it: ScheduleSelector!) { scheduleOrError(scheduleSelector: $it) {
    ... on Schedule { scheduleState { ticks(limit: 20) { skipReason } } } } }"""
_LAUNCH = """mutation($selector: JobOrPipelineSelector!) { launchRun(executionParams: {selector: $selector}) {
    __typename ... on LaunchRunSuccess { run { id } } ... on Error { message } } }"""


def eventually(condition, seconds=PATIENCE):
    """Give the condition's first true value."""
    deadline = time.monotonic() + seconds
    while True:
        asked_at = time.monotonic()
        if value := condition():
            return value
        assert time.monotonic() < deadline, f"Still not true after {seconds} s."
        # A condition that starts a command would otherwise take the CPU from what it waits for.
        time.sleep(min(0.5 + 4 * (time.monotonic() - asked_at), 5))


def write_repo(folder, csv, *, name="acme/models", settings=""):
    """Write one repo's CSV, and an fsc.toml that lists it."""
    (folder / "repo/data").mkdir(parents=True, exist_ok=True)
    (folder / "repo" / CSV).write_text(csv)
    (folder / "fsc.toml").write_text(f'[[repo]]\nname = "{name}"\npath = "repo"\n{settings}\n')


def fake_github(scripts, repo="acme/models"):
    """A GitHub with one repo. `scripts` gives each of its workflows the outcome of its runs."""
    github = FakeGitHub()
    github.add_repo(repo)
    for name, script in scripts.items():
        github.add_workflow(repo, f"{name}.yml", script=script)
    return github


class Product:
    def __init__(self, folder, api_url=None, *, executable=SCRIPTS / "fsc", **env):
        self.folder, self.executable, self.port = Path(folder), executable, free_port()
        github = {"GITHUB_API_URL": api_url, "GITHUB_TOKEN": "test-token", "START_GHA_TASKS": "true"}
        self.env = {**os.environ, **(github if api_url else {}), **env}
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = self.folder / f"output-{self.port}.log"
        self.process, self.headers = None, {}

    @contextmanager
    def running(self, *command):
        try:
            self.start(*command)
            yield self
        finally:
            self.stop()
            print(self.log.read_text()[-20_000:])

    def start(self, *command):
        """Run `fsc dev`, or another command that takes --port, and wait until its UI has the schedules."""
        self.spawn(*(command or (self.executable, "dev")), "--port", str(self.port))
        eventually(lambda: "scheduler" in self.loaded_locations())

    def spawn(self, *command):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def stop(self, how=signal.SIGINT):
        """Signal it as a terminal would, and give whichever of its processes outlived it."""
        if self.process is None or self.process.poll() is not None:
            return []
        family = psutil.Process(self.process.pid).children(recursive=True)
        os.killpg(self.process.pid, how)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(60)
        self.process.kill()
        with suppress(AssertionError):
            eventually(lambda: not any(map(_is_alive, family)), seconds=60)
        survivors = list(filter(_is_alive, family))
        for survivor in survivors:
            with suppress(psutil.NoSuchProcess):
                survivor.kill()
        return survivors

    def process_of(self, name):
        """The latest process that has been started as, for instance, the "daemon"."""
        return psutil.Process(int(re.findall(rf"The {name} is process (\d+)", self.log.read_text())[-1]))

    def fsc(self, *arguments, check=True):
        command = [self.executable, *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True, input=""
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def history(self, *names):
        """Oldest first."""
        return json.loads(self.fsc("history", *names, "--json").stdout)[::-1]

    def graphql(self, query, **variables):
        body = {"query": query, "variables": variables}
        reply = requests.post(f"{self.url}/graphql", json=body, headers=self.headers, timeout=PATIENCE).json()
        assert "errors" not in reply, reply["errors"]
        return reply["data"]

    def loaded_locations(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            entries = self.graphql(_LOCATIONS)["workspaceOrError"]["locationEntries"]
        except requests.ConnectionError:
            return set()
        return {
            e["name"] for e in entries if e["locationOrLoadError"] == {"__typename": "RepositoryLocation"}
        }

    def dagster_runs(self, job=None, **filters):
        """Oldest first, with tags as a dict."""
        found = self.graphql(_RUNS, filter={"pipelineName": job, **filters})["runsOrError"]["results"]
        return [run | {"tags": {tag["key"]: tag["value"] for tag in run["tags"]}} for run in reversed(found)]

    def status_of(self, run_id):
        return self.dagster_runs(runIds=[run_id])[0]["status"]

    def schedules(self):
        found = self.graphql(_SCHEDULES, **{"in": selector()})["schedulesOrError"].get("results", [])
        return {each["name"]: each | each["scheduleState"] for each in found}

    def ticks_of(self, schedule):
        """What each says, newest first."""
        found = self.graphql(_SCHEDULE_TICKS, it=selector(scheduleName=schedule))["scheduleOrError"]
        return [tick["skipReason"] for tick in found["scheduleState"]["ticks"]]

    def terminate(self, run_id):
        query = "mutation($id: String!) { terminateRun(runId: $id) { __typename } }"
        return self.graphql(query, id=run_id)["terminateRun"]["__typename"]

    def stop_schedule(self, name):
        """As its switch does."""
        stop = "mutation($id: String!) { stopRunningSchedule(id: $id) { __typename } }"
        self.graphql(stop, id=self.schedules()[name]["id"])

    def sensor(self, name, location="scheduler"):
        """Its `id`, and in `ticks` the latest that worked. Empty while its location is not loaded."""
        return self.graphql(_TICKS, it=selector(location, sensorName=name))["sensorOrError"].get(
            "sensorState", {}
        )

    def wait_for_ticks(self):
        """Wait until dispatching, following and health have each done a tick that began after this call."""
        now = time.time()

        def has_ticked(name):
            return any(tick["timestamp"] > now for tick in self.sensor(name).get("ticks", []))

        eventually(lambda: all(map(has_ticked, ["fsc_dispatch", "fsc_follow", "fsc_health"])))

    def launch(self, job, location="scheduler", **selection):
        launched = self.graphql(_LAUNCH, selector=selector(location, jobName=job, **selection))["launchRun"]
        assert "run" in launched, launched
        return launched["run"]["id"]


def selector(location="scheduler", **more):
    return {"repositoryLocationName": location, "repositoryName": "__repository__", **more}


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
