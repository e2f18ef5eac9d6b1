"""Starting a command's dbt before its slot is due, so that it has imported and parsed by then."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from fsc_orchestration.dbt.runner import parse_and_wait
from fsc_orchestration.dbt.runner.commands import Command
from fsc_orchestration.dbt.runner.prepare import project_files
from fsc_orchestration.dbt.runner.project import Project, profiles_file

_PARSE_OPTIONS = ("--vars", "--target", "--profile", "--profiles-dir", "--project-dir", "--threads")
# Any option that is not listed, such as --warn-error, may change how dbt parses.
_RUN_OPTIONS = {
    *("-s", "--select", "-m", "--models", "--model", "--exclude", "--selector", "--indirect-selection"),
    *("--resource-type", "--exclude-resource-type", "-x", "--fail-fast", "-f", "--full-refresh", "--args"),
}


class StandbyDbt:
    """A dbt that waits. It holds no lock and no connection, so it keeps no other run or install waiting."""

    def __init__(self, project: Project, command: Command) -> None:
        # Taken first, so that an edit during the parse is not mistaken for parsed.
        self._inputs = _inputs(project, command)
        with ExitStack() as stack:
            self._scratch = stack.enter_context(project.scratch())
            parse = _parse_command(command)
            parse_words = json.dumps(project.words(parse) if parse else [])
            through = [_python_of(project), parse_and_wait.__file__, parse_words]
            self._process = stack.enter_context(project.start(command, self._scratch, "json", through))
            self._stack = stack.pop_all()
        self._is_released = False

    def fits(self, project: Project, command: Command) -> bool:
        """Whether it is still there, and a dbt that started now would find just what it found."""
        return self._process.poll() is None and self._inputs == _inputs(project, command)

    @contextmanager
    def released(self) -> Iterator[tuple[Path, subprocess.Popen[bytes]]]:
        """Let it run its command, and give its target folder and process. It never outlives this block."""
        assert self._process.stdin
        with self._stack:
            self._is_released = True
            with suppress(BrokenPipeError), self._process.stdin as line:
                line.write(b"go\n")
            yield self._scratch, self._process

    def close(self) -> None:
        if not self._is_released:
            self._process.kill()  # It has no queries to cancel.
        self._stack.close()


def can_stand_by(project: Project) -> bool:
    """A `dbt_executable` may be anything, such as a wrapper that fetches credentials."""
    return bool(project.repo.dbt_requirements) or not project.repo.dbt_executable


def _python_of(project: Project) -> str:
    has_own = project.repo.dbt_requirements
    return str(Path(project.find_executable()).with_name("python")) if has_own else sys.executable


def _parse_command(command: Command) -> Command | None:
    options = {word.partition("=")[0] for word in command.words if word.startswith("-")}
    if options - {*_PARSE_OPTIONS, "-t", *_RUN_OPTIONS}:
        return None
    values = {name: command.option(name) for name in _PARSE_OPTIONS}
    values["--target"] = command.option("--target", "-t")
    given = (f"{name}={value}" for name, value in values.items() if value is not None)
    return Command(("--log-level", "warn", "parse", *given))


def _inputs(project: Project, command: Command) -> object:
    files = [
        Path(project.find_executable()),
        profiles_file(project, command),
        *(folder / ".env" for folder in (project.folder, *project.folder.parents)),
        *project_files(project),
    ]
    return project.words(command), project.env, [(file, _stamp(file)) for file in files]


def _stamp(file: Path) -> tuple[int, ...] | None:
    """No program can set back the time of a change, so even an edit that was undone shows."""
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
