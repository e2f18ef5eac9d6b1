"""Working out every change that migrates a folder: one repo, or many checkouts with their fsc.toml."""

import json
import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from fsc_orchestration.config import Repo, load_config
from fsc_orchestration.errors import UserError
from fsc_orchestration.migrate.dbt_edit import ViewsPackage
from fsc_orchestration.migrate.model import UNKNOWN_OWNER, Migration, Urgency, read_text
from fsc_orchestration.migrate.repo_plan import csv_path, migrate_repo
from fsc_orchestration.migrate.snowflake_tasks import (
    Task,
    left_alone,
    read_tasks,
    unsuspend_our_own,
    write_scripts,
)
from fsc_orchestration.migrate.yaml_edit import line_end
from fsc_orchestration.schedules.loader import (
    is_checkout,
    origin_name,
)
from fsc_orchestration.schedules.model import Mistake

_PLAIN_NAME = re.compile(r"[\w.-]+", re.ASCII)


def plan_migration(
    folder: Path, *, export: Path | None, owner: str | None, now: datetime, views: ViewsPackage | None = None
) -> Migration:
    """Work out every change. Nothing is written."""
    roots = _roots(folder)
    settings = folder / "fsc.toml"
    listed = load_config(settings).repos if settings.exists() else ()
    tasks = unsuspend_our_own(read_tasks(export), folder) if export else []
    export = export or Path()
    by_repo: dict[str, list[Task]] = defaultdict(list)
    for task in tasks:
        by_repo[task.repo.lower()].append(task)
    migration, to_suspend, scheduled = Migration(), [], []
    for root, repo in _identify(roots, listed, tasks, owner).items():
        own, needless = migrate_repo(repo, root, by_repo.pop(repo.name.lower(), []), export, views, now)
        migration.include(own)
        to_suspend += needless
        seed = root / csv_path(repo, root)
        if seed.exists() or any(change.file == seed for change in own.changes):
            scheduled.append((root, repo))
    for task in by_repo.pop("", []):
        migration.report(export, "", left_alone(task, task.obstacle), Urgency.LEFT_ALONE)
    for first, *others in by_repo.values():
        more = f", like {len(others)} more," if others else ""
        what = f"The task {first.name}{more} is left alone: {first.repo} has no checkout here."
        fix = "Clone it into the folder, under that name, and run this again."
        migration.report(export, first.repo, Mistake(what, fix, first.line), Urgency.LEFT_ALONE)
    if roots != [folder]:
        known = {repo.name.lower() for repo in listed}
        _list_repos(migration, settings, [own for own in scheduled if own[1].name.lower() not in known])
    write_scripts(migration, to_suspend, folder)
    return migration


def _roots(folder: Path) -> list[Path]:
    try:
        children = sorted(child for child in folder.iterdir() if child.is_dir() and is_checkout(child))
    except OSError as error:
        raise UserError(
            f"{error.filename}: {error.strerror}. Give a checkout, or a folder of them."
        ) from None
    # The folder that holds the clones may have workflows of its own. A submodule's .git is a file.
    if is_checkout(folder) and not any((child / ".git").is_dir() for child in children):
        return [folder]
    if not children:
        raise UserError(
            f"{folder}: neither it nor a folder in it has .github/workflows or a dbt project. "
            "Give a checkout, or a folder of them."
        )
    return children


def _identify(
    roots: Sequence[Path], listed: Sequence[Repo], tasks: Sequence[Task], owner: str | None
) -> dict[Path, Repo]:
    """Name each checkout: by fsc.toml, by its origin, or by its folder and the owner that the rest share."""
    by_path, by_name = {repo.path: repo for repo in listed}, {repo.name.lower(): repo for repo in listed}
    names = {root: own.name if (own := by_path.get(root.resolve())) else origin_name(root) for root in roots}
    seen = {
        *filter(None, names.values()),
        *(repo.name for repo in listed),
        *(t.repo for t in tasks if t.repo),
    }
    repos = {}
    for root, name in names.items():
        short = root.resolve().name
        namesakes = {other for other in seen if other.lower().endswith(f"/{short.lower()}")}
        owners = {
            other.partition("/")[0].lower(): other.partition("/")[0] for other in sorted(namesakes or seen)
        }
        likely = owner or (owners.popitem()[1] if len(owners) == 1 else UNKNOWN_OWNER)
        name = name or f"{likely}/{short}"
        repos[root] = replace(by_name.get(name.lower()) or Repo(name=name), path=root)
    [(commonest, count)] = Counter(repo.name.lower() for repo in repos.values()).most_common(1)
    if count > 1:
        twins = " and ".join(str(root) for root, repo in repos.items() if repo.name.lower() == commonest)
        raise UserError(f"{twins} are checkouts of one repo, {commonest}. Keep one in the folder.")
    return repos


def _list_repos(migration: Migration, settings: Path, repos: Sequence[tuple[Path, Repo]]) -> None:
    old = read_text(settings)
    ending = line_end(old or "")
    tables = [old.rstrip("\r\n") + ending] if old else []
    for root, repo in repos:
        if not _PLAIN_NAME.fullmatch(repo.short_name):
            mistake = Mistake(
                "Its folder's name is not a repo's, so it is not listed.", "Add it to fsc.toml."
            )
            migration.report(root, repo.name, mistake, Urgency.ACT)
            continue
        path = json.dumps(root.name, ensure_ascii=False)
        tables.append(ending.join(["[[repo]]", f'name = "{repo.name}"', f"path = {path}", ""]))
    if len(tables) == bool(old):
        return
    new = ending.join(tables)
    try:
        tomllib.loads(new.removeprefix("\ufeff"))
    except tomllib.TOMLDecodeError:
        raise UserError(f"{settings}: repos cannot be added to it. Give each a [[repo]] heading.") from None
    if UNKNOWN_OWNER in new:
        what = "Nothing here tells who owns these repos on GitHub."
        line = new.count("\n", 0, new.index(UNKNOWN_OWNER)) + 1
        migration.report(
            settings, "", Mistake(what, f"Pass --owner, or replace {UNKNOWN_OWNER}.", line), Urgency.ACT
        )
    migration.change(settings, old, new)
