"""Where a repo's dbt projects and their manifests are."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from fsc_orchestration.config import Config, PublishedManifest, Repo

PROJECT_FILE = "dbt_project.yml"
DEFAULT_MANIFEST = "target/manifest.json"

_DEEPEST = 4
# The projects in these are installed packages or test fixtures.
_NOT_SEARCHED = {
    "dbt_modules",
    "dbt_packages",
    "integration_tests",
    "node_modules",
    "site-packages",
    "target",
    "test",
    "tests",
}
# They mark another repo's checkout, and a virtual environment.
_FOREIGN_MARKS = {".git", "pyvenv.cfg"}
_PROFILE_KEY = re.compile(rb"""(?:^|[{,] *)["']?profile["']? *:""", re.MULTILINE)


def find_projects(repo: Repo) -> list[str]:
    """Return the folders of the repo's dbt projects, from its root. The root itself is ""."""
    if repo.dbt_projects is not None:
        return list(repo.dbt_projects)
    if (root := repo.path) is None:
        return []
    found = list(_search(root, PurePosixPath())) if not is_project(root) else [""]
    # Beside a project that can run, one without a profile is a package of macros or models.
    return [folder for folder in found if found[1:] and _has_profile(root / folder)] or found


def is_project(folder: Path) -> bool:
    return os.path.isfile(folder / PROJECT_FILE)  # noqa: PTH113 - Path's raises on a forbidden folder.


def _search(root: Path, folder: PurePosixPath) -> Iterator[str]:
    is_folder: dict[str, bool] = {}
    with suppress(OSError), os.scandir(root / folder) as listing:
        is_folder = {entry.name: entry.is_dir(follow_symlinks=False) for entry in listing}
    if folder.parts and not _FOREIGN_MARKS.isdisjoint(is_folder):
        return
    if PROJECT_FILE in is_folder:
        yield str(folder)
    elif len(folder.parts) < _DEEPEST:
        for name in sorted(is_folder.keys() - _NOT_SEARCHED):
            if is_folder[name] and not name.startswith(".") and "{{" not in name:
                yield from _search(root, folder / name)


def _has_profile(project: Path) -> bool:
    try:
        return bool(_PROFILE_KEY.search((project / PROJECT_FILE).read_bytes()))
    except OSError:
        return True  # Then `fsc prepare` says what is wrong with it.


def project_label(repo: str, project: str) -> str:
    return f"{repo} ({project})" if project else repo


class ManifestFile(NamedTuple):
    repo: Repo
    project: str
    path: Path
    """The file on this machine. For a published manifest, that is the last good download."""
    name: str
    """What messages call it."""
    published: PublishedManifest | None = None

    @property
    def label(self) -> str:
        return project_label(self.repo.name, self.project)

    @property
    def failure_path(self) -> Path:
        """Exists while the latest download has failed."""
        return self.path.with_name("failure.json")

    @property
    def check_path(self) -> Path:
        """Is rewritten after each look at GitHub."""
        return self.path.with_name("checked.json")


def find_manifests(config: Config, repo: Repo) -> list[ManifestFile]:
    """Return those that fsc.toml names, and the default one of each other project. They may not exist yet."""
    if repo.dbt_projects == ():
        return []
    projects = find_projects(repo)
    named = [_named_manifest(config, repo, setting, projects) for setting in repo.manifests]
    if repo.path is None or any(manifest.project not in projects for manifest in named):
        return named
    if not projects and os.path.exists(repo.path / DEFAULT_MANIFEST):  # noqa: PTH110
        projects = [""]  # A folder may hold a manifest without the project that it came from.
    covered = {manifest.project for manifest in named}
    return named + [default_manifest(repo, project) for project in projects if project not in covered]


def default_manifest(repo: Repo, project: str) -> ManifestFile:
    assert repo.path
    name = str(PurePosixPath(project, DEFAULT_MANIFEST))
    return ManifestFile(repo, project, repo.path / name, name)


def _named_manifest(
    config: Config, repo: Repo, setting: str | PublishedManifest, projects: Sequence[str]
) -> ManifestFile:
    if isinstance(setting, str):
        path = (repo.path or config.file.parent) / setting
        return ManifestFile(repo, _project_of(setting, projects), path, setting)
    project = _project_of(setting.file or "", projects) if setting.project is None else setting.project
    source = short_hash(repo.ref, setting.branch, setting.file, setting.artifact, setting.workflow)
    path = state_folder(config, repo) / f"download-{source}" / "manifest.json"
    return ManifestFile(repo, project, path, setting.file or "manifest.json", setting)


def _project_of(file: str, projects: Sequence[str]) -> str:
    if len(projects) == 1:
        return projects[0]
    return max((each for each in projects if PurePosixPath(file).is_relative_to(each)), key=len, default="")


def state_folder(config: Config, repo: Repo, project: str = "") -> Path:
    """Return the folder for what we keep about a project. It may not exist yet."""
    folder = config.home / "dbt" / repo.name.lower()  # The scheduler may keep an earlier spelling.
    return folder / f"project-{short_hash(project)}" if project else folder


def short_hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
