"""What a peer's burst runs on: the stand-in, a scratch folder, and processes that end with it."""

import os
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import psutil

from benchmarks.measure import LEAD, REPLY_SECONDS, Burst, measure_burst, process_tree, wait_until
from fsc_orchestration.testing.github import FakeGitHub, serve
from fsc_orchestration.times import utc_now

DEFINITIONS = Path(__file__).parent / "definitions"
REPO = "bench/models"
_TRIES = 3


class NotReadyError(Exception):
    """The peer was still starting when its burst came due."""


@dataclass
class Stage:
    count: int
    github: FakeGitHub
    folder: Path
    env: dict[str, str]
    cleanup: ExitStack
    processes: list[subprocess.Popen[bytes]] = field(default_factory=list)

    def run(self, command: Sequence[str | Path], env: Mapping[str, str]) -> None:
        if self._spawn(command, env).wait():
            raise RuntimeError(f"{command} failed.")

    def start(self, command: Sequence[str | Path], env: Mapping[str, str]) -> None:
        """Start a process that is part of the peer, and so is measured."""
        self.processes.append(self._spawn(command, env))

    def wait(self, ready: Callable[[], bool], due_at: datetime) -> None:
        """Wait for a step of the peer's start-up, which has to end before the meters begin."""

        def ready_in_time() -> bool:
            if ended := [process.args for process in self.processes if process.poll() is not None]:
                raise RuntimeError(f"{ended[0]} ended early.")
            answer = ready()
            if utc_now() > due_at - 2 * LEAD:
                raise NotReadyError
            return answer

        wait_until(ready_in_time, "the peer to start", (due_at - utc_now()).total_seconds(), every=0.5)

    def measure(self, due_at: datetime, *, finished: Callable[[], bool]) -> Burst:
        roots = [process.pid for process in self.processes]
        timeout = 120 + 10 * self.count
        return measure_burst(
            self.github, roots, count=self.count, due_at=due_at, finished=finished, timeout=timeout
        )

    def _spawn(self, command: Sequence[str | Path], env: Mapping[str, str]) -> subprocess.Popen[bytes]:
        with (self.folder / "peer.log").open("a") as log:
            process = subprocess.Popen(
                command, cwd=self.folder, env={**self.env, **env}, stdout=log, stderr=log, process_group=0
            )
        self.cleanup.callback(_kill_tree, process)
        return process


def run_burst(count: int, play: Callable[[Stage, float], Burst], start_seconds: float) -> Burst:
    """Call `play` with the time that its peer may take to start, and with more if that proves too little."""
    for attempt in range(_TRIES):
        with suppress(NotReadyError), _stage(count) as stage:
            return play(stage, start_seconds * 3**attempt)
    raise TimeoutError(f"The peer was not ready in {_TRIES} tries. Is the machine busy?")


def answers(url: str) -> bool:
    with suppress(OSError), urlopen(url, timeout=5):
        return True
    return False


@contextmanager
def _stage(count: int) -> Iterator[Stage]:
    github = FakeGitHub()
    github.latency, github.hourly_limit = REPLY_SECONDS, None
    github.add_repo(REPO)
    workflows = [f"workflow_{number}" for number in range(count)]
    for workflow in workflows:
        github.add_workflow(REPO, f"{workflow}.yml")
    with TemporaryDirectory(prefix="fsc-peer-") as folder, serve(github) as api_url, ExitStack() as cleanup:
        # Nothing else is inherited: a user's own AIRFLOW__* or DAGSTER_* settings could name a real database.
        env = {
            "PATH": os.environ["PATH"],
            "HOME": folder,
            "TMPDIR": folder,
            "PYTHONPATH": str(DEFINITIONS),
            "DO_NOT_TRACK": "1",
            "GITHUB_API_URL": api_url,
            "BENCH_REPO": REPO,
            "BENCH_WORKFLOWS": " ".join(workflows),
        }
        (log := Path(folder, "peer.log")).touch()
        try:
            yield Stage(count, github, Path(folder), env, cleanup)
        except Exception as error:
            error.add_note(f"The end of the peer's log:\n{log.read_text(errors='replace')[-4000:]}")
            raise


def _kill_tree(root: subprocess.Popen[bytes]) -> None:
    """Some descendants leave the process group and others lose their parent, so go by both."""
    tree = process_tree([root.pid]) if root.poll() is None else []
    with suppress(ProcessLookupError):
        os.killpg(root.pid, signal.SIGKILL)
    for process in tree:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    root.wait()
