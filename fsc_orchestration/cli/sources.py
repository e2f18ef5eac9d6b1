"""Which CSVs `fsc check` and `fsc plan` are about, and reading them."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer
from msgspec.structs import replace

from fsc_orchestration.config import Config, Repo, current_config, find_config, load_config, with_secrets
from fsc_orchestration.errors import UserError
from fsc_orchestration.github.model import GitHubError
from fsc_orchestration.schedules.loader import SEED_PATHS, checkout_around, origin_name, read_repo
from fsc_orchestration.schedules.model import LoadedCsv, Problem
from fsc_orchestration.schedules.repo_files import WORKFLOWS_FOLDER, FolderFiles, RepoFiles, from_here

if TYPE_CHECKING:
    from fsc_orchestration.github.client import GitHub

T = TypeVar("T")

CsvArguments = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="CSV",
        help="Schedule files, or checkouts. Without any: the repos of fsc.toml, or else this folder.",
        show_default=False,
    ),
]
NO_OWNER = "local"
_REPOS_AT_ONCE = 4


@dataclass(frozen=True)
class Source:
    repo: Repo
    files: RepoFiles
    typed: Path | None = None
    """The CSV as it was named on the command line."""
    lone: bool = False
    """It is in no checkout, so there are no workflow files to compare it with."""

    def read(self) -> LoadedCsv:
        try:
            return read_repo(self.repo, self.files)
        except GitHubError as error:
            problem = self.unreachable(error)
            return LoadedCsv(file=problem.file, problems=(problem,), complete=False)

    def unreachable(self, error: GitHubError) -> Problem:
        from fsc_orchestration.github.lint import unreachable

        return unreachable(self.repo, self.repo.schedules or SEED_PATHS[0], error)

    def located(self, problem: Problem) -> Problem:
        """Name the file so that it can be opened from here."""
        if self.typed and problem.file == self.repo.schedules:
            return replace(problem, file=str(self.typed))
        if self.repo.path:
            return replace(problem, file=from_here(self.repo.path / problem.file))
        return replace(problem, file=f"{self.repo.name}/{problem.file}")


class _Alone(FolderFiles):
    def list(self, folder: str) -> list[str]:
        return []


@dataclass(frozen=True)
class Sources:
    config: Config
    sources: list[Source]
    whole_fleet: bool

    def each(self, work: Callable[[Source], T], *, on_github: bool = False) -> list[T]:
        if not on_github and all(source.repo.path for source in self.sources):
            return list(map(work, self.sources))
        with ThreadPoolExecutor(_REPOS_AT_ONCE) as pool:
            return list(pool.map(work, self.sources))


def find_sources(paths: Sequence[Path] | None) -> Sources:
    if (
        not paths
        and not find_config()
        and any(Path(mark).exists() for mark in (*SEED_PATHS, WORKFLOWS_FOLDER))
    ):
        paths = [Path()]
    if paths:
        config = optional_config()
        return Sources(config, _named(paths, config), whole_fleet=False)
    config = current_config()
    if not config.repos:
        raise UserError(f"{config.file}: it lists no repos. Add a [[repo]] with its name and path.")
    github = None if all(repo.path for repo in config.repos) else connect(config)
    sources = [Source(repo, _files(repo, github), lone=config.is_demo) for repo in config.repos]
    return Sources(config, sources, whole_fleet=True)


def optional_config() -> Config:
    file = find_config()
    return load_config(file) if file else Config(Path("fsc.toml"), Path(".fsc"), env=with_secrets(os.environ))


def connect(config: Config) -> GitHub:
    from fsc_orchestration.github import client

    return client.connect(config)


def _files(repo: Repo, github: GitHub | None) -> RepoFiles:
    if repo.path:
        return FolderFiles(repo.path)
    from fsc_orchestration.github.remote_csv import GitHubFiles

    assert github
    return GitHubFiles(github, repo)


def _named(paths: Sequence[Path], config: Config) -> list[Source]:
    sources: dict[str, Source] = {}
    for path in {from_here(path): path for path in paths}.values():
        if not path.exists():
            raise UserError(f"{path}: there is no such file. Give the path of a CSV, or of a checkout.")
        source = _source(path, config)
        if source.repo.name in sources:
            name = f"{source.repo.name}-{len(sources) + 1}"
            source = Source(replace(source.repo, name=name), source.files, source.typed, source.lone)
        sources[source.repo.name] = source
    return list(sources.values())


def _source(path: Path, config: Config) -> Source:
    if path.is_dir():
        repo = _repo_at(path.resolve(), config)
        return Source(repo, FolderFiles(path))
    csv = path.parent.resolve() / path.name
    homes = (
        repo.path
        for repo in config.repos
        if repo.path and any(repo.path / seed == csv for seed in (repo.schedules, *SEED_PATHS) if seed)
    )
    if root := next(homes, None) or checkout_around(csv):
        repo = replace(_repo_at(root, config), schedules=csv.relative_to(root).as_posix())
        return Source(repo, FolderFiles(root), path)
    repo = Repo(name=f"{NO_OWNER}/{csv.stem}", path=csv.parent, schedules=csv.name)
    return Source(repo, _Alone(csv.parent), path, lone=True)


def _repo_at(root: Path, config: Config) -> Repo:
    if listed := next((repo for repo in config.repos if repo.path == root), None):
        return listed
    name = origin_name(root) or f"{NO_OWNER}/{root.name}"
    return replace(config.repo(name) or Repo(name=name), path=root)
