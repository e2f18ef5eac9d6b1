"""Starting dbt in a repo's folder, apart from every other dbt that is running there."""

import shutil
import subprocess
import sys
import sysconfig
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, ReadWriteLock, Timeout

from fsc_orchestration.config import Config, Repo
from fsc_orchestration.dbt import watchdog
from fsc_orchestration.dbt.commands import Command
from fsc_orchestration.dbt.index import is_dbt_project
from fsc_orchestration.dbt.state import repo_folder
from fsc_orchestration.errors import UserError

PARTIAL_PARSE = "partial_parse.msgpack"


class Project:
    def __init__(self, config: Config, repo: Repo) -> None:
        if repo.path is None or not is_dbt_project(repo):
            raise UserError(f"Give {repo.name} a `path` in fsc.toml, to the folder with its dbt_project.yml.")
        self.config, self.repo, self.folder = config, repo, repo.path
        self.executable = _find_executable(config, repo)
        self.env = {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false", **config.env}
        if repo.profiles_dir:
            self.env["DBT_PROFILES_DIR"] = str(repo.profiles_dir)

    @property
    def state(self) -> Path:
        return repo_folder(self.config, self.repo)

    def target(self, command: Command) -> str | None:
        return command.option("--target", "-t") or self.repo.dbt_target

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Give a target folder of one's own, and sweep up those of runs that were killed."""
        with FileLock(self.state / "sweep.lock"):
            for left in self.state.glob("target-*"):
                with suppress(Timeout, FileNotFoundError):
                    with FileLock(left / "in_use", blocking=False):
                        pass
                    shutil.rmtree(left, ignore_errors=True)
            folder = self.state / f"target-{uuid.uuid4().hex}"
            folder.mkdir()
            in_use = FileLock(folder / "in_use")
            in_use.acquire()
        try:
            with suppress(OSError):  # Without it, dbt parses the whole project.
                shutil.copyfile(self.state / PARTIAL_PARSE, folder / PARTIAL_PARSE)
            yield folder
        finally:
            with FileLock(self.state / "sweep.lock"):
                in_use.release()
                shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def packages_turn(self, *, to_install: bool = False) -> Iterator[None]:
        """`dbt deps` empties the packages folder, so it waits for runs, and they wait for it."""
        lock = ReadWriteLock(self.state / "packages.db", is_singleton=False)
        try:
            while True:
                with suppress(Timeout):  # Short waits, because a signal cannot break into one.
                    (lock.acquire_write if to_install else lock.acquire_read)(timeout=1)
                    break
            yield
        finally:
            lock.close()

    @contextmanager
    def start(self, command: Command, scratch: Path, log_format: str) -> Iterator[subprocess.Popen[bytes]]:
        """Run dbt with its output on a pipe. It never outlives this block."""
        words = list(command.words)
        if self.repo.dbt_target and command.option("--target", "-t") is None:
            words += ["--target", self.repo.dbt_target]
        env = self.env | {
            "DBT_PROJECT_DIR": str(self.folder),
            "DBT_TARGET_PATH": str(scratch),
            "DBT_LOG_PATH": str(scratch),
            "DBT_LOG_FORMAT": log_format,
            "DBT_LOG_LEVEL": "info",
            "DBT_LOG_LEVEL_FILE": "none",
            "DBT_QUIET": "false",
            "DBT_WRITE_JSON": "true",
            "DBT_USE_COLORS": "false",
            "GIT_TERMINAL_PROMPT": "0",
            "PYTHONUNBUFFERED": "1",
        }
        process = subprocess.Popen(
            [self.executable, *words],
            cwd=self.folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        with process, _guarded(process):
            yield process


def _find_executable(config: Config, repo: Repo) -> str:
    name = repo.dbt_executable or "dbt"
    if Path(name).name != name:
        found = shutil.which(config.file.parent / Path(name).expanduser())
    else:
        # Our own environment comes first: it need not be on PATH.
        found = shutil.which(name, path=sysconfig.get_path("scripts"))
        found = found or shutil.which(name, path=config.env.get("PATH"))
    if not found:
        raise UserError(f'"{name}" is not a program. Check the `dbt_executable` of {repo.name} in fsc.toml.')
    return str(found)


@contextmanager
def _guarded(process: subprocess.Popen[bytes]) -> Iterator[None]:
    program = [sys.executable, "-I", "-S", watchdog.__file__, str(process.pid)]
    # A session of its own keeps it clear of the signal that ends us.
    with subprocess.Popen(program, stdin=subprocess.PIPE, start_new_session=True) as guard:
        assert guard.stdin
        try:
            yield
        finally:
            if process.poll() is None:
                guard.stdin.close()
                process.wait()
            guard.kill()
