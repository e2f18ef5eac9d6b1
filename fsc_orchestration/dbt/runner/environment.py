"""Installing a repo's own dbt with uv. Repos whose requirements come to the same versions share it."""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from filelock import FileLock

from fsc_orchestration.dbt.manifest.layout import short_hash
from fsc_orchestration.dbt.runner.project import ENVIRONMENT_LINK, Project
from fsc_orchestration.errors import UserError
from fsc_orchestration.text import hide_secrets, without_terminal_codes

_LAST_LINES = 20
_INCLUDE = re.compile(r"^\s*(?:-[rc]|--requirement|--constraint)[ =]*(\S+)", re.MULTILINE)
# It is how a private index or repository gets its token.
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_RELATIVE_PATH = re.compile(r"^(?:-e |--find-links )(?!/|[\w+]+://)|^\.", re.MULTILINE)
_READY = "fsc-ready"


def install_environment(
    project: Project, scratch: Path, force: bool, report: Callable[[str], object]
) -> None:
    """Link the project to an environment with its requirements. After a failure, the old link stays."""
    requirements = _find_requirements(project)
    python = project.repo.dbt_python or sys.executable
    texts = list(_texts(requirements, set()))
    link, record = project.state / ENVIRONMENT_LINK, project.state / "required"
    inputs = short_hash(python, str(requirements), texts)
    if not force and _is_ready(link) and record.exists() and record.read_text() == inputs:
        return

    def run(name: str, *words: str | Path) -> str:
        program = [sys.executable, "-m", "uv", *name.split()[1:], "--quiet"] if name.startswith("uv") else []
        done = subprocess.run(
            [*program, *words],
            cwd=requirements.parent,
            env=project.env | {"GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode:
            raise failure_of(name, project, done.stdout + done.stderr, _VARIABLE.findall("".join(texts)))
        return done.stdout

    report(f"resolving {requirements.relative_to(project.root)}")
    plain = ("--no-header", "--no-annotate", "--python", python)
    if requirements.name == "uv.lock":
        pins = run("uv export", "--frozen", "--no-emit-project", "--no-hashes", *plain)
    else:
        pins = run("uv pip compile", requirements.name, "--emit-index-url", "--emit-find-links", *plain)
    home = project.config.home / "dbt-environments"
    environment = home / short_hash(python, pins, _RELATIVE_PATH.search(pins) and str(requirements.parent))
    home.mkdir(exist_ok=True)
    with FileLock(home / "install.lock"):
        if _is_ready(environment):
            report("these versions are installed already")
        else:
            report("installing dbt")
            (scratch / "pins.txt").write_text(pins)
            try:
                # In its final place, because its programs hold their own paths.
                shutil.rmtree(environment, ignore_errors=True)
                run("uv venv", "--no-project", "--python", python, environment)
                run("uv pip sync", "--python", environment, "--compile-bytecode", scratch / "pins.txt")
                _check_dbt(project, environment, run)
                (environment / _READY).touch()
            except BaseException:
                shutil.rmtree(environment, ignore_errors=True)
                raise
        with project.packages_turn(to_install=True):  # So that no run is left using the old one.
            (scratch / ENVIRONMENT_LINK).symlink_to(environment)
            (scratch / ENVIRONMENT_LINK).replace(link)
        record.write_text(inputs)
        _remove_unused(home, project.config.home / "dbt")


def failure_of(command: str, project: Project, output: str, secret_names: Collection[str]) -> UserError:
    lines = hide_secrets(without_terminal_codes(output), project.env, secret_names).strip().splitlines()
    return UserError("\n  ".join([f"`{command}` failed in {project.label}:", *lines[-_LAST_LINES:]]))


def _find_requirements(project: Project) -> Path:
    name = project.repo.dbt_requirements or ""
    if not Path(name).is_absolute() and (file := project.find_file(name)):
        return file
    raise UserError(
        f"{project.label} has no {name}, in the project's folder or above it in the repo."
        " Correct `dbt_requirements` in fsc.toml."
    )


def _texts(file: Path, seen: set[Path]) -> Iterator[str]:
    """Yield the text of a requirements file, and of those that it includes."""
    if file.is_file() and file.resolve() not in seen:
        seen.add(file.resolve())
        yield (text := file.read_text(errors="replace"))
        for name in _INCLUDE.findall(text):
            yield from _texts(file.parent / name, seen)


def _is_ready(environment: Path) -> bool:
    # Its python is a link, which breaks when the machine's own is upgraded.
    return (environment / _READY).exists() and (environment / "bin" / "python").exists()


def _check_dbt(project: Project, environment: Path, run: Callable[[str, Path, str], str]) -> None:
    if not (environment / "bin" / "dbt").exists():
        raise UserError(
            f"The {project.repo.dbt_requirements} of {project.label} installs no dbt."
            " Add dbt-core and your adapter to it, or correct `dbt_requirements` in fsc.toml."
        )
    try:
        run("dbt --help", environment / "bin" / "dbt", "--help")
    except UserError as error:
        raise UserError(f'{error}\nAn old dbt may need an older Python, as in dbt_python = "3.11".') from None


def _remove_unused(home: Path, repos: Path) -> None:
    links = (*repos.glob(f"*/*/{ENVIRONMENT_LINK}"), *repos.glob(f"*/*/project-*/{ENVIRONMENT_LINK}"))
    used = {link.readlink().name for link in links}
    for environment in home.iterdir():
        if environment.is_dir() and environment.name not in used:
            shutil.rmtree(environment, ignore_errors=True)
