"""fsc prepare"""

from fnmatch import fnmatchcase
from functools import partial
from typing import Annotated

import typer

from fsc_orchestration.cli.output import plain
from fsc_orchestration.config import Config, Repo, current_config
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger.address import follow_address


def prepare(
    repos: Annotated[
        list[str] | None, typer.Argument(help="Repos, by name or glob. Without any, every dbt project.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Install and parse even what is unchanged.")] = False,
) -> None:
    """Install each repo's dbt packages, and parse it into a manifest."""
    from fsc_orchestration.dbt.runner.prepare import prepare_repo

    config = follow_address(current_config())
    chosen = _choose(config, repos or [])
    failed = []
    for number, repo in enumerate(chosen, 1):
        try:
            prepare_repo(config, repo, force, partial(_tell, f"[{number}/{len(chosen)}] {repo.name}"))
        except UserError as error:
            failed.append(repo.name)
            typer.echo("\n".join(map(plain, str(error).splitlines())), err=True)
    if failed:
        raise UserError(f"Not prepared: {', '.join(failed)}. Their last good manifests stay in place.")


def _tell(heading: str, step: str) -> None:
    typer.echo(f"{heading}: {step}")


def _choose(config: Config, patterns: list[str]) -> list[Repo]:
    from fsc_orchestration.dbt.manifest.cache import is_dbt_project

    if not patterns:
        if projects := [repo for repo in config.repos if is_dbt_project(repo)]:
            return projects
        raise UserError("No repo in fsc.toml has a `path` with a dbt_project.yml, so there is nothing to do.")
    for pattern in patterns:
        if not any(_matches(repo, pattern) for repo in config.repos):
            raise UserError(f'No repo in fsc.toml is called "{plain(pattern)}".')
    return [repo for repo in config.repos if any(_matches(repo, pattern) for pattern in patterns)]


def _matches(repo: Repo, pattern: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for name in (repo.name, repo.short_name))
