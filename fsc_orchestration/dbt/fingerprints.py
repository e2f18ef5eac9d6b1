"""Digests of everything that `dbt deps` and `dbt parse` read, to tell when they can be skipped."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from fsc_orchestration.dbt.commands import Command
from fsc_orchestration.dbt.profiles import profiles_file, read_settings, render
from fsc_orchestration.dbt.project import Project

PACKAGE_LISTS = ("packages.yml", "dependencies.yml")
_PARSED_ENDINGS = (".sql", ".py", ".yml", ".yaml", ".csv", ".md", ".jinja", ".j2")
_OUTPUT_FOLDERS = {"target", "logs", "node_modules", "__pycache__"}
_VARIABLE = re.compile(rb"""env_var\(\s*\\?['"](\w+)""")


def packages_folder(project: Project) -> Path:
    setting = read_settings(project.folder / "dbt_project.yml").get("packages-install-path", "dbt_packages")
    return project.folder / render(setting, project.env, {})


def package_variables(project: Project) -> set[str]:
    """The variables that the package lists read, which is how a private package gets its token."""
    files = (project.folder / name for name in PACKAGE_LISTS)
    return {
        name.decode() for file in files if file.is_file() for name in _VARIABLE.findall(file.read_bytes())
    }


def of_packages(project: Project) -> str:
    installed = sorted(str(path) for path in packages_folder(project).glob("*/dbt_project.yml"))
    return _digest(
        project, (project.folder / name for name in (*PACKAGE_LISTS, "package-lock.yml")), installed
    )


def of_parse(project: Project) -> str:
    dbt = Path(project.executable)  # An upgrade rewrites it.
    files = (*_project_files(project.folder), profiles_file(project, Command(())))
    flags = sorted(f"{name}={value}" for name, value in project.env.items() if name.startswith("DBT_"))
    return _digest(
        project, files, [str(dbt), str(dbt.stat().st_mtime_ns), str(project.repo.dbt_target), *flags]
    )


def of_manifest(project: Project) -> str:
    return _digest(project, [project.config.manifest_path(project.repo)], ())


def _digest(project: Project, files: Iterable[Path], settings: Iterable[str]) -> str:
    digest, variables = hashlib.sha256(), set()
    for file in files:
        content = file.read_bytes() if file.is_file() else b""
        digest.update(os.fsencode(file) + hashlib.sha256(content).digest())
        variables.update(_VARIABLE.findall(content))
    values = [project.env.get(name.decode()) for name in sorted(variables)]
    digest.update(ascii([*settings, *values]).encode())
    return digest.hexdigest()


def _project_files(project: Path) -> Iterator[Path]:
    # Local packages are links, and one may lead back to the project.
    visited = set()
    for name, folders, files in os.walk(project, followlinks=True):
        folder = Path(name)
        if folder.resolve() in visited or "pyvenv.cfg" in files:
            folders.clear()
            continue
        visited.add(folder.resolve())
        skipped = _OUTPUT_FOLDERS if "dbt_project.yml" in files else set()
        folders[:] = sorted(each for each in folders if not each.startswith(".") and each not in skipped)
        yield from (
            folder / file for file in sorted(files) if file.endswith(_PARSED_ENDINGS) and file != ".user.yml"
        )
