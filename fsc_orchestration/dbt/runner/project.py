"""A repo's dbt project: running its dbt, reading its profile, and locking its DuckDB files."""

import shutil
import subprocess
import sys
import sysconfig
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import yaml
from filelock import FileLock, ReadWriteLock, Timeout
from jinja2 import TemplateError
from jinja2.sandbox import SandboxedEnvironment

from fsc_orchestration.config import Config, Repo
from fsc_orchestration.dbt.manifest.layout import (
    PROJECT_FILE,
    find_projects,
    is_project,
    project_label,
    state_folder,
)
from fsc_orchestration.dbt.runner import kill_on_exit
from fsc_orchestration.dbt.runner.commands import Command
from fsc_orchestration.errors import UserError
from fsc_orchestration.repo_env import resolve_env, unset_variables
from fsc_orchestration.schedules.model import quoted
from fsc_orchestration.text import listed

PARTIAL_PARSE = "partial_parse.msgpack"
ENVIRONMENT_LINK = "environment"


class NotReadyError(UserError):
    """The settings are right, but this machine lacks something. So may any that only runs `fsc check`."""


class Project:
    def __init__(self, config: Config, repo: Repo, subfolder: str | None = None) -> None:
        """`subfolder` starts at the repo's root. None: the project at the root, or else the only one."""
        if repo.path is None:
            raise UserError(f"Give {repo.name} a `path` in fsc.toml, to a checkout with its {PROJECT_FILE}.")
        self.config, self.repo, self.root = config, repo, repo.path
        self.subfolder = _choose_project(repo, subfolder)
        self.folder = self.root / self.subfolder
        self.label = project_label(repo.name, self.subfolder)
        if not is_project(self.folder):
            raise UserError(f"{self.folder} has no {PROJECT_FILE}. Correct `dbt_projects` in fsc.toml.")

    @classmethod
    def of_command(cls, config: Config, repo: Repo, command: Command) -> Project:
        return cls(config, repo, command.option("--project-dir"))

    def check_ready(self) -> None:
        self.find_executable()
        self._check_variables()

    def _check_variables(self) -> None:
        if unset := listed(unset_variables(self.repo.env, self.config.env)):
            raise NotReadyError(f"The `env` of {self.repo.name} needs {unset} set in the environment.")

    @cached_property
    def env(self) -> dict[str, str]:
        self._check_variables()
        repo, ours = self.repo, self.config.env
        env = {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false", **ours, **resolve_env(repo.env, ours)}
        if repo.profiles_dir:
            env["DBT_PROFILES_DIR"] = str(repo.profiles_dir)
        elif (profiles := self.find_file("profiles.yml")) and profiles.parent != self.folder:
            env.setdefault("DBT_PROFILES_DIR", str(profiles.parent))
        return env

    def find_file(self, name: str) -> Path | None:
        """Look in the project's folder, and then in each above it, up to the repo's root."""
        start = PurePosixPath(self.subfolder)
        files = (self.root / folder / name for folder in (start, *start.parents))
        return next((file for file in files if file.is_file()), None)

    def find_executable(self) -> str:
        repo = self.repo
        if repo.dbt_requirements:
            environment = state_folder(self.config, repo, self.subfolder) / ENVIRONMENT_LINK
            if found := shutil.which(environment.resolve() / "bin" / "dbt"):
                return str(found)
            raise NotReadyError(f"The dbt of {self.label} is not installed. Run `fsc prepare {repo.name}`.")
        name = repo.dbt_executable or "dbt"
        if Path(name).name != name:
            found = shutil.which(self.config.file.parent / Path(name).expanduser())
        else:
            # Our own environment comes first: it need not be on PATH.
            found = shutil.which(name, path=sysconfig.get_path("scripts"))
            found = found or shutil.which(name, path=self.config.env.get("PATH"))
        if not found:
            raise UserError(
                f'"{name}" is not a program. Check the `dbt_executable` of {repo.name} in fsc.toml.'
            )
        return str(found)

    @cached_property
    def state(self) -> Path:
        self.config.make_home()
        folder = state_folder(self.config, self.repo, self.subfolder)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def profiles_dir(self, command: Command) -> Path | None:
        """Return the command's --profiles-dir. Beside --project-dir, it too starts at the repo's root."""
        named = command.option("--profiles-dir")
        start = self.root if command.option("--project-dir") else self.folder
        return start / Path(named).expanduser() if named else None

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

    def words(self, command: Command) -> list[str]:
        """Return what follows `dbt` when it is started."""
        # dbt always starts in the project's folder, so that a relative DuckDB path names one file.
        words = list(command.without("--project-dir").without("--profiles-dir").words)
        if profiles_dir := self.profiles_dir(command):
            words += ["--profiles-dir", str(profiles_dir)]
        if self.repo.dbt_target and command.option("--target", "-t") is None:
            words += ["--target", self.repo.dbt_target]
        return words

    @contextmanager
    def start(
        self, command: Command, scratch: Path, log_format: str, through: Sequence[str] = ()
    ) -> Iterator[subprocess.Popen[bytes]]:
        """Run dbt with its output on a pipe. It never outlives this block.

        `through` is a program that takes dbt's command line as its last arguments, and a pipe as its input.
        """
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
            [*through, self.find_executable(), *self.words(command)],
            cwd=self.folder,
            env=env,
            stdin=subprocess.PIPE if through else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        with process, _killed_on_exit(process):
            yield process


def _choose_project(repo: Repo, named: str | None) -> str:
    projects = find_projects(repo)
    if not projects:
        raise UserError(
            f"{repo.name} has no {PROJECT_FILE}. Check its `path` and `dbt_projects` in fsc.toml."
        )
    wanted = "/".join(PurePosixPath(named or "").parts)
    if wanted in projects or (named is None and len(projects) == 1):
        return wanted if wanted in projects else projects[0]
    choices = listed([project or "." for project in projects])
    if named is None:
        raise UserError(f"{repo.name} has several dbt projects. Add --project-dir, with one of: {choices}.")
    raise UserError(
        f"{quoted(named)} is not a dbt project of {repo.name}. Name one of these: {choices}."
        " Or list it under `dbt_projects` in fsc.toml."
    )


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
    except OSError, yaml.YAMLError, ValueError:
        return {}
    return settings if isinstance(settings, dict) else {}


def profiles_file(project: Project, command: Command) -> Path:
    if named := project.profiles_dir(command) or project.env.get("DBT_PROFILES_DIR"):
        return project.folder / Path(named).expanduser() / "profiles.yml"
    own = project.folder / "profiles.yml"
    return own if own.exists() else Path.home() / ".dbt" / "profiles.yml"


def duckdb_files(project: Project, command: Command) -> list[Path]:
    """Return the DuckDB files that a command opens, sorted so that locking them cannot deadlock."""
    env, variables = project.env, command.mapping("--vars")
    try:
        named = read_settings(project.folder / PROJECT_FILE)["profile"]
        name = command.option("--profile") or env.get("DBT_PROFILE") or render(named, env, variables)
        profile = read_settings(profiles_file(project, command))[name]
        target = project.target(command) or env.get("DBT_TARGET")
        output = profile["outputs"][target or render(profile.get("target", "default"), env, variables)]
        if render(output["type"], env, variables) != "duckdb":
            return []
        paths = [render(each.get("path", ""), env, variables) for each in (output, *output.get("attach", ()))]
    except LookupError, TypeError, AttributeError, TemplateError:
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
