"""Installing a repo's packages and parsing it, ahead of any load."""

import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from fsc_orchestration.config import Config, Repo
from fsc_orchestration.dbt import fingerprints
from fsc_orchestration.dbt.commands import Command
from fsc_orchestration.dbt.index import load_index
from fsc_orchestration.dbt.log_text import without_colours
from fsc_orchestration.dbt.manifest import ManifestError, index_manifest
from fsc_orchestration.dbt.project import PARTIAL_PARSE, Project
from fsc_orchestration.dbt.state import write_whole
from fsc_orchestration.errors import UserError
from fsc_orchestration.text import hide_secrets

_LAST_LINES = 20


def prepare_repo(
    config: Config, repo: Repo, force: bool = False, report: Callable[[str], object] = lambda step: None
) -> None:
    """Skips what is unchanged. After a UserError, the last good packages and manifest are still in place."""
    project = Project(config, repo)
    try:
        with FileLock(project.state / "prepare.lock"), project.scratch() as scratch:
            installed, parsed = project.state / "installed", project.state / "parsed"
            has_packages = any((project.folder / name).is_file() for name in fingerprints.PACKAGE_LISTS)
            if has_packages and (force or _differs(installed, fingerprints.of_packages(project))):
                report("installing packages")
                _install(project, scratch)
                installed.write_text(fingerprints.of_packages(project))
            # Taken first, so that an edit during the parse is not mistaken for parsed.
            inputs = fingerprints.of_parse(project)
            if not force and not _differs(parsed, inputs + fingerprints.of_manifest(project)):
                report("unchanged")
                return
            report("parsing")
            report(f"ready, with {_parse(project, scratch):,} assets")
            parsed.write_text(inputs + fingerprints.of_manifest(project))
    except OSError as error:
        raise UserError(f"{repo.name} could not be prepared: {error}.") from None


def _differs(record: Path, fingerprint: str) -> bool:
    return not record.exists() or record.read_text() != fingerprint


def _install(project: Project, scratch: Path) -> None:
    packages, spare = fingerprints.packages_folder(project), scratch / "packages"
    with project.packages_turn(to_install=True):
        if packages.is_dir():
            shutil.copytree(packages, spare, symlinks=True)
        try:
            _run(project, "deps", scratch)
        except BaseException:
            if spare.is_dir():
                shutil.rmtree(packages, ignore_errors=True)
                shutil.copytree(spare, packages, symlinks=True, dirs_exist_ok=True)
            raise
        finally:
            # A clone remembers its URL, token and all. A local package is a link to someone's own checkout.
            for clone in packages.glob("*/.git"):
                if not clone.parent.is_symlink():
                    shutil.rmtree(clone, ignore_errors=True)


def _parse(project: Project, scratch: Path) -> int:
    _run(project, "parse", scratch)
    if not (scratch / "manifest.json").exists():
        raise UserError(
            f"`dbt parse` wrote no manifest in {project.repo.name}. Before dbt 1.5, run `dbt ls`."
        )
    content = (scratch / "manifest.json").read_bytes()
    try:
        index = index_manifest(content)
    except ManifestError as error:
        raise UserError(f"The new manifest of {project.repo.name} {error}. Check its dbt version.") from None
    write_whole(project.config.manifest_path(project.repo), content)
    if (scratch / PARTIAL_PARSE).exists():
        (scratch / PARTIAL_PARSE).replace(project.state / PARTIAL_PARSE)
    load_index(project.config, project.repo)  # So that no load has to.
    return len(index.nodes)


def _run(project: Project, verb: str, scratch: Path) -> None:
    with project.start(Command((verb,)), scratch, "text") as process:
        output = process.communicate()[0].decode(errors="replace")
    if process.returncode:
        text = hide_secrets(output, project.env, fingerprints.package_variables(project))
        lines = without_colours(text).strip().splitlines()[-_LAST_LINES:]
        raise UserError("\n  ".join([f"`dbt {verb}` failed in {project.repo.name}:", *lines]))
