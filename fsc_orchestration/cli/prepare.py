"""fsc prepare"""

from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import Annotated

import typer

from fsc_orchestration.cli.output import plain
from fsc_orchestration.config import Config, Repo, current_config
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger.address import follow_address

Report = Callable[[str], object]


def prepare(
    repos: Annotated[
        list[str] | None, typer.Argument(help="Repos, by name or glob. Without any, every dbt project.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Install and parse even what is unchanged.")] = False,
) -> None:
    """Install each project's dbt packages and parse it, or download the manifest that it publishes."""
    config = follow_address(current_config())
    tasks = list(_tasks(config, _choose(config, repos or []), force, were_named=bool(repos)))
    if not tasks:
        raise UserError(
            "No repo in fsc.toml has a `path` with a dbt project, or a `manifest` on GitHub,"
            " so there is nothing to do."
        )
    failed = []
    for number, (label, task) in enumerate(tasks, 1):
        try:
            task(partial(_tell, f"[{number}/{len(tasks)}] {label}"))
        except UserError as error:
            failed.append(label)
            typer.echo("\n".join(map(plain, str(error).splitlines())), err=True)
    if failed:
        names = plain(", ".join(dict.fromkeys(failed)))
        raise UserError(f"Not prepared: {names}. Their last good manifests stay in place.")


def _tell(heading: str, step: str) -> None:
    typer.echo(plain(f"{heading}: {step}"))


def _tasks(
    config: Config, repos: list[Repo], force: bool, *, were_named: bool
) -> Iterator[tuple[str, Callable[[Report], None]]]:
    from fsc_orchestration.dbt.manifest.download import download_now, published_manifests
    from fsc_orchestration.dbt.manifest.layout import find_projects, project_label
    from fsc_orchestration.dbt.runner.prepare import prepare_project
    from fsc_orchestration.dbt.runner.project import Project
    from fsc_orchestration.github.client import connect

    def parse(repo: Repo, subfolder: str | None, report: Report) -> None:
        prepare_project(Project(config, repo, subfolder), force, report)

    github = cache(partial(connect, config))  # A checkout needs no token.
    for repo in repos:
        projects, published = find_projects(repo) if repo.path else [], published_manifests(config, repo)
        for project in projects:
            yield project_label(repo.name, project), partial(parse, repo, project)
        for manifest in published:
            yield manifest.label, partial(download_now, config, github, manifest, force)
        if were_named and not projects and not published:
            yield repo.name, partial(parse, repo, None)  # It fails, and says what the repo lacks.


def _choose(config: Config, patterns: list[str]) -> list[Repo]:
    for pattern in patterns:
        if not any(_matches(repo, pattern) for repo in config.repos):
            raise UserError(f'No repo in fsc.toml is called "{plain(pattern)}".')
    return [repo for repo in config.repos if any(_matches(repo, each) for each in patterns or ["*"])]


def _matches(repo: Repo, pattern: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for name in (repo.name, repo.short_name))
