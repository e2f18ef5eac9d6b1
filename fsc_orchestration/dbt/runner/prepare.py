"""`fsc prepare`: `dbt deps` and `dbt parse`, each skipped when its inputs are unchanged."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from filelock import FileLock
from jinja2 import TemplateError

from fsc_orchestration.dbt.manifest.cache import save_manifest
from fsc_orchestration.dbt.manifest.layout import PROJECT_FILE, ManifestFile, default_manifest, find_manifests
from fsc_orchestration.dbt.manifest.parser import ManifestError
from fsc_orchestration.dbt.runner.commands import Command
from fsc_orchestration.dbt.runner.environment import failure_of, install_environment
from fsc_orchestration.dbt.runner.project import PARTIAL_PARSE, Project, profiles_file, read_settings, render
from fsc_orchestration.errors import UserError
from fsc_orchestration.text import count_of

PACKAGE_LISTS = ("packages.yml", "dependencies.yml")
_PARSED_ENDINGS = (".sql", ".py", ".yml", ".yaml", ".csv", ".md", ".jinja", ".j2", ".js", ".json")
_OUTPUT_FOLDERS = {"target", "logs", "node_modules", "__pycache__"}
_VARIABLE = re.compile(rb"""env_var\(\s*\\?['"](\w+)""")


def prepare_project(
    project: Project, force: bool = False, report: Callable[[str], object] = lambda step: None
) -> None:
    """Skips what is unchanged. After a UserError, the last good packages and manifest are still in place."""
    manifest = _local_manifest(project)
    try:
        with FileLock(project.state / "prepare.lock"), project.scratch() as scratch:
            if project.repo.dbt_requirements:
                install_environment(project, scratch, force, report)
            installed, parsed = project.state / "installed", project.state / "parsed"
            has_packages = any((project.folder / name).is_file() for name in PACKAGE_LISTS)
            if has_packages and (force or _differs(installed, _packages_digest(project))):
                report("installing packages")
                _install(project, scratch)
                installed.write_text(_packages_digest(project))
            # Taken first, so that an edit during the parse is not mistaken for parsed.
            inputs = _inputs_digest(project)
            if not force and not _differs(parsed, inputs + _digest(project, [manifest.path], ())):
                report("unchanged")
                return
            report("parsing")
            report(f"ready, with {count_of(_parse(project, manifest, scratch), 'asset')}")
            parsed.write_text(inputs + _digest(project, [manifest.path], ()))
    except OSError as error:
        raise UserError(f"{project.label} could not be prepared: {error}.") from None


def _local_manifest(project: Project) -> ManifestFile:
    manifests = find_manifests(project.config, project.repo)
    local = (each for each in manifests if each.project == project.subfolder and not each.published)
    return next(local, default_manifest(project.repo, project.subfolder))


def _differs(record: Path, fingerprint: str) -> bool:
    return not record.exists() or record.read_text() != fingerprint


def _install(project: Project, scratch: Path) -> None:
    packages, backup = _packages_folder(project), scratch / "packages"
    with project.packages_turn(to_install=True):
        if packages.is_dir():
            shutil.copytree(packages, backup, symlinks=True)
        try:
            _run(project, "deps", scratch)
        except BaseException:
            if backup.is_dir():
                shutil.rmtree(packages, ignore_errors=True)
                shutil.copytree(backup, packages, symlinks=True, dirs_exist_ok=True)
            raise
        finally:
            # A clone remembers its URL, token and all. A local package is a link to someone's own checkout.
            for clone in packages.glob("*/.git"):
                if not clone.parent.is_symlink():
                    shutil.rmtree(clone, ignore_errors=True)


def _parse(project: Project, manifest: ManifestFile, scratch: Path) -> int:
    _run(project, "parse", scratch)
    if not (scratch / "manifest.json").exists():
        raise UserError(f"`dbt parse` wrote no manifest in {project.label}. Before dbt 1.5, run `dbt ls`.")
    try:
        index = save_manifest(project.config, manifest, (scratch / "manifest.json").read_bytes())
    except ManifestError as error:
        raise UserError(f"The new manifest of {project.label} {error}. Check its dbt version.") from None
    if (scratch / PARTIAL_PARSE).exists():
        (scratch / PARTIAL_PARSE).replace(project.state / PARTIAL_PARSE)
    return len(index.nodes)


def _run(project: Project, verb: str, scratch: Path) -> None:
    with project.start(Command((verb,)), scratch, "text") as process:
        output = process.communicate()[0].decode(errors="replace")
    if process.returncode:
        raise failure_of(f"dbt {verb}", project, output, package_variables(project))


def _packages_folder(project: Project) -> Path:
    setting = read_settings(project.folder / PROJECT_FILE).get("packages-install-path", "dbt_packages")
    return _folder_of(project, setting)


def _folder_of(project: Project, setting: object) -> Path:
    try:
        return project.folder / render(setting, project.env, {})
    except TemplateError:
        return project.folder / str(setting)  # dbt will explain what is wrong with it.


def package_variables(project: Project) -> set[str]:
    """The variables that the package lists read, which is how a private package gets its token."""
    files = (project.folder / name for name in PACKAGE_LISTS)
    return {
        name.decode() for file in files if file.is_file() for name in _VARIABLE.findall(file.read_bytes())
    }


def _packages_digest(project: Project) -> str:
    installed = sorted(str(path) for path in _packages_folder(project).glob("*/dbt_project.yml"))
    return _digest(
        project, (project.folder / name for name in (*PACKAGE_LISTS, "package-lock.yml")), installed
    )


def _inputs_digest(project: Project) -> str:
    dbt = Path(project.find_executable())  # An upgrade rewrites it.
    files = (*project_files(project), profiles_file(project, Command(())))
    flags = sorted(
        f"{name}={value}"
        for name, value in project.env.items()
        if name.startswith("DBT_") or name in project.repo.env
    )
    return _digest(
        project, files, [str(dbt), str(dbt.stat().st_mtime_ns), str(project.repo.dbt_target), *flags]
    )


def _digest(project: Project, files: Iterable[Path], settings: Iterable[str]) -> str:
    digest, variables = hashlib.sha256(), set()
    for file in files:
        content = file.read_bytes() if file.is_file() else b""
        digest.update(os.fsencode(file) + hashlib.sha256(content).digest())
        variables.update(_VARIABLE.findall(content))
    values = [project.env.get(name.decode()) for name in sorted(variables)]
    digest.update(ascii([*settings, *values]).encode())
    return digest.hexdigest()


def project_files(project: Project) -> Iterator[Path]:
    """Yield the files that a parse may read. The project may name folders that are hidden, or outside it."""
    settings = read_settings(project.folder / PROJECT_FILE).items()
    lists = (paths for key, paths in settings if str(key).endswith("-paths") and isinstance(paths, list))
    named = (_folder_of(project, path) for paths in lists for path in paths)
    # Local packages are links, and one may lead back to the project.
    visited: set[Path] = set()
    for top in (project.folder, _packages_folder(project), *named):
        yield from _files_under(top, visited)


def _files_under(top: Path, visited: set[Path]) -> Iterator[Path]:
    for name, folders, files in os.walk(top, followlinks=True):
        folder = Path(name)
        if folder.resolve() in visited or "pyvenv.cfg" in files:
            folders.clear()
            continue
        visited.add(folder.resolve())
        skipped = _OUTPUT_FOLDERS if PROJECT_FILE in files else set()
        folders[:] = sorted(each for each in folders if not each.startswith(".") and each not in skipped)
        yield from (
            folder / file for file in sorted(files) if file.endswith(_PARSED_ENDINGS) and file != ".user.yml"
        )
