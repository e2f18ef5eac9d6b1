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
# Every dbt from 1.4 on runs on it, and only 1.12 on ours.
_DEFAULT_PYTHON = "3.11"


def install_environment(
    project: Project, scratch: Path, force: bool, report: Callable[[str], object]
) -> None:
    """Link the project to an environment with its requirements. After a failure, the old link stays."""
    installer = _Installer(project)
    link, record = project.state / ENVIRONMENT_LINK, project.state / "required"
    inputs = short_hash(installer.python, str(installer.requirements), installer.texts)
    if not force and _is_ready(link) and record.exists() and record.read_text() == inputs:
        return
    report(f"resolving {installer.requirements.relative_to(project.root)}")
    pins = installer.resolve()
    # The same relative path is another package in another repo.
    place = str(installer.requirements.parent) if _RELATIVE_PATH.search(pins) else None
    environments = project.config.home / "dbt-environments"
    environment = environments / short_hash(installer.python, pins, place)
    environments.mkdir(exist_ok=True)
    with FileLock(environments / "install.lock"):
        if _is_ready(environment):
            report("these versions are installed already")
        else:
            report("installing dbt")
            (scratch / "pins.txt").write_text(pins)
            installer.install(environment, scratch / "pins.txt")
        if link.resolve() != environment.resolve():
            with project.packages_turn(to_install=True):  # So that no run is left using the old one.
                (scratch / ENVIRONMENT_LINK).symlink_to(environment)
                (scratch / ENVIRONMENT_LINK).replace(link)
        record.write_text(inputs)
        _remove_unused(environments, project.config.home / "dbt")


class _Installer:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._env = project.env | {"GIT_TERMINAL_PROMPT": "0"}
        self.python = project.repo.dbt_python or _DEFAULT_PYTHON
        self.requirements = _find_requirements(project)
        self.texts = list(_texts(self.requirements, set()))

    def resolve(self) -> str:
        """Return every package's exact version, as text that is the same however it was asked for."""
        options = ("--no-header", "--no-annotate", "--python", self.python)
        if self.requirements.name == "uv.lock":
            return self._uv("export", "--frozen", "--no-emit-project", "--no-hashes", *options)
        return self._uv("pip compile", self.requirements, "--emit-index-url", "--emit-find-links", *options)

    def install(self, environment: Path, pins: Path) -> None:
        # It is built in its final place, because its programs hold their own paths.
        shutil.rmtree(environment, ignore_errors=True)
        try:
            self._uv("venv", "--no-project", "--python", self.python, environment)
            self._uv("pip sync", "--python", environment, "--compile-bytecode", pins)
            self._try_dbt(environment / "bin" / "dbt")
            (environment / _READY).touch()
        except BaseException:
            shutil.rmtree(environment, ignore_errors=True)
            raise

    def _try_dbt(self, dbt: Path) -> None:
        if not dbt.exists():
            raise UserError(
                f"The {self.requirements.name} of {self._project.label} installs no dbt."
                " Add dbt-core and your adapter to it, or correct `dbt_requirements` in fsc.toml."
            )
        try:
            self._run("dbt --help", dbt, "--help")  # --version would ask the internet.
        except UserError as error:
            hint = f"This dbt may not run on Python {self.python}. Choose another with `dbt_python`."
            raise UserError(f"{error}\n{hint}") from None

    def _uv(self, verb: str, *words: str | Path) -> str:
        return self._run(f"uv {verb}", sys.executable, "-P", "-m", "uv", *verb.split(), "--quiet", *words)

    def _run(self, name: str, *words: str | Path) -> str:
        done = subprocess.run(
            words,
            cwd=self.requirements.parent,
            env=self._env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
        if done.returncode:
            secret_names = _VARIABLE.findall("".join(self.texts))
            raise failure_of(name, self._project, done.stdout + done.stderr, secret_names)
        return done.stdout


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
    return all((environment / part).exists() for part in (_READY, "bin/python", "bin/dbt"))


def _remove_unused(environments: Path, repos: Path) -> None:
    links = (*repos.glob(f"*/*/{ENVIRONMENT_LINK}"), *repos.glob(f"*/*/project-*/{ENVIRONMENT_LINK}"))
    used = {link.readlink().name for link in links}
    for environment in environments.iterdir():
        if environment.is_dir() and environment.name not in used:
            shutil.rmtree(environment, ignore_errors=True)
