"""A repo's dbt project: running its dbt, reading its profile, and locking its DuckDB files."""

import shutil
import subprocess
import sys
import sysconfig
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, ReadWriteLock, Timeout
from jinja2 import TemplateError
from jinja2.sandbox import SandboxedEnvironment

from fsc_orchestration.config import Config, Repo
from fsc_orchestration.dbt.manifest.cache import is_dbt_project, repo_folder
from fsc_orchestration.dbt.runner import kill_on_exit
from fsc_orchestration.dbt.runner.commands import Command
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
        """Make a temporary target folder, and remove those that killed runs left behind."""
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
        """Lock the packages folder: shared for a run, and exclusive for `dbt deps`, which empties it."""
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
        with process, _killed_on_exit(process):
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
def _killed_on_exit(process: subprocess.Popen[bytes]) -> Iterator[None]:
    program = [sys.executable, "-I", "-S", kill_on_exit.__file__, str(process.pid)]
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


def read_settings(file: Path) -> dict[str, Any]:
    """Read one of dbt's YAML files. Whatever is wrong with it is left for dbt to explain."""
    try:
        settings = yaml.safe_load(file.read_bytes())
    except (OSError, yaml.YAMLError, ValueError):
        return {}
    return settings if isinstance(settings, dict) else {}


def profiles_file(project: Project, command: Command) -> Path:
    if named := command.option("--profiles-dir") or project.env.get("DBT_PROFILES_DIR"):
        return project.folder / Path(named).expanduser() / "profiles.yml"
    own = project.folder / "profiles.yml"
    return own if own.exists() else Path.home() / ".dbt" / "profiles.yml"


def duckdb_files(project: Project, command: Command) -> list[Path]:
    """Return the DuckDB files that a command opens, sorted so that locking them cannot deadlock."""
    env, variables = project.env, command.mapping("--vars")
    try:
        named = read_settings(project.folder / "dbt_project.yml")["profile"]
        name = command.option("--profile") or env.get("DBT_PROFILE") or render(named, env, variables)
        profile = read_settings(profiles_file(project, command))[name]
        target = project.target(command) or env.get("DBT_TARGET")
        output = profile["outputs"][target or render(profile.get("target", "default"), env, variables)]
        if render(output["type"], env, variables) != "duckdb":
            return []
        paths = [render(each.get("path", ""), env, variables) for each in (output, *output.get("attach", ()))]
    except (LookupError, TypeError, AttributeError, TemplateError):
        return []  # dbt will refuse this profile too, with a better message.
    files = (
        path for path in paths if path and not path.startswith((":memory:", "md:")) and "://" not in path
    )
    return sorted({(project.folder / Path(path).expanduser()).resolve() for path in files})


def render(setting: object, env: Mapping[str, str], variables: Mapping[str, Any]) -> str:
    jinja = SandboxedEnvironment()
    jinja.filters.update(as_text=str, as_native=str)
    return jinja.from_string(str(setting)).render(
        env_var=lambda name, default="": env.get(name, default),
        var=lambda name, default="": variables.get(name, default),
    )


@contextmanager
def duckdb_turn(path: Path) -> Iterator[None]:
    """Lock a DuckDB file, which allows one writer. The lock ends with its process, even in a crash."""
    file = path.resolve()
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_name(f"{file.name}.lock")):
        yield
