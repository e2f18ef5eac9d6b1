"""Working out every change that migrates a folder: one repo, or many checkouts with their fsc.toml."""

import json
import os
import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from fsc_orchestration.config import Repo, load_config
from fsc_orchestration.errors import UserError
from fsc_orchestration.migrate.csv_edit import EditableCsv
from fsc_orchestration.migrate.github_crons import move_crons
from fsc_orchestration.migrate.model import RETIRED, Change, Checkout, Migration, read_text, stem
from fsc_orchestration.migrate.snowflake_tasks import (
    Task,
    left_alone,
    move_tasks,
    read_tasks,
    task_creators,
    unsuspend_our_own,
    with_retirement_note,
    write_scripts,
)
from fsc_orchestration.migrate.workflow_edit import line_end, without_schedule
from fsc_orchestration.schedules.loader import (
    MAX_CSV_BYTES,
    SEED_NAME,
    SEED_PATHS,
    is_checkout,
    origin_name,
    read_csv,
)
from fsc_orchestration.schedules.model import LoadedCsv, Mistake, quoted
from fsc_orchestration.schedules.repo_files import FolderFiles, as_text, workflow_files
from fsc_orchestration.schedules.workflow_file import MAX_WORKFLOW_BYTES, parse_workflow, workflow_path

UNKNOWN_OWNER = "OWNER_UNKNOWN"

_PLAIN_NAME = re.compile(r"[\w.-]+", re.ASCII)


def plan_migration(folder: Path, *, export: Path | None, owner: str | None, now: datetime) -> Migration:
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
        own, needless = migrate_repo(repo, root, by_repo.pop(repo.name.lower(), []), export, now)
        migration.include(own)
        to_suspend += needless
        seed = root / seed_path(repo, root)
        if seed.exists() or any(change.file == seed for change in own.changes):
            scheduled.append((root, repo))
    for task in by_repo.pop("", []):
        migration.report(export, "", left_alone(task, task.obstacle))
    for first, *others in by_repo.values():
        more = f", like {len(others)} more," if others else ""
        what = f"The task {first.name}{more} is left alone: {first.repo} has no checkout here."
        fix = "Clone it into the folder, under that name, and run this again."
        migration.report(export, first.repo, Mistake(what, fix, first.line))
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
            migration.report(root, repo.name, mistake)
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
        migration.report(settings, "", Mistake(what, f"Pass --owner, or replace {UNKNOWN_OWNER}.", line))
    migration.change(settings, old, new)


_NOT_THE_REPOS_OWN = {"dbt_packages", "dbt_modules", "target", "node_modules", "venv"}


def seed_path(repo: Repo, root: Path) -> str:
    """Return the CSV that is there, or else a place where dbt would find a new one."""
    existing = (path for path in SEED_PATHS if (root / path).exists())
    usual = (path for path in SEED_PATHS if (root / path).parent.is_dir())
    return repo.schedules or next(existing, None) or next(usual, SEED_PATHS[0])


def migrate_repo(
    repo: Repo, root: Path, tasks: Sequence[Task], export: Path, now: datetime
) -> tuple[Migration, list[Task]]:
    """Return the repo's migration, and the tasks that it makes needless."""
    files, path = FolderFiles(root), seed_path(repo, root)
    try:
        content, names = files.read(path), workflow_files(files)
        if content is None and not repo.schedules:
            _refuse_a_second_seed(root)
        old = None if content is None else as_text(content, MAX_CSV_BYTES)
        filled = old if old and old.strip("\ufeff \t\r\n") else ""
        if filled:
            _refuse_errors(read_csv(repo, path, filled, names))
        checkout = Checkout(repo.name, root, names, EditableCsv(filled))
        to_suspend = move_tasks(checkout, tasks, export)
        checkout.csv.remove(RETIRED)
        for name in names:
            _migrate_workflow(checkout, name, now)
        project = (files.read("dbt_project.yml") or b"").decode(errors="replace")
        for hook in task_creators(project):
            checkout.report("dbt_project.yml", hook)
        if (new := checkout.csv.text()) != filled:
            _read_back(checkout, read_csv(repo, path, new, names))
            checkout.migration.changes.insert(0, Change(root / path, old, new))
    except Mistake as why:
        refused = Migration()
        mistake = Mistake(f"Nothing in {root.name} is changed. {why.what}", why.fix, why.line)
        refused.report(root / path, repo.name, mistake, "error")
        return refused, []
    return checkout.migration, to_suspend


def _refuse_a_second_seed(root: Path) -> None:
    """The first one's rows would never run, and dbt refuses two seeds of one name."""
    for folder, children, names in os.walk(root):
        children[:] = sorted(own for own in children if own[0] != "." and own not in _NOT_THE_REPOS_OWN)
        if SEED_NAME in names:
            path = quoted((Path(folder) / SEED_NAME).relative_to(root).as_posix())
            raise Mistake(
                f"It has a CSV at {path}, where the scheduler would not look.",
                f"List the repo in fsc.toml with schedules = {path}, and run this again.",
            )


def _refuse_errors(reading: LoadedCsv) -> None:
    for problem in reading.problems:
        if problem.severity == "error":
            raise Mistake(problem.what, problem.fix, problem.line)


def _read_back(checkout: Checkout, reading: LoadedCsv) -> None:
    """No cron is removed unless the scheduler will find its row."""
    found = {schedule.workflow for schedule in reading.schedules}
    if reading.broken or not reading.complete or not checkout.added <= found:
        raise Mistake("The CSV would not read rightly with rows added.", "Save it as a plain table first.")


def _migrate_workflow(checkout: Checkout, name: str, now: datetime) -> None:
    path = workflow_path(name)
    try:
        old = new = as_text(checkout.files.read(path) or b"", MAX_WORKFLOW_BYTES)
        if "schedule" in old and (workflow := parse_workflow(path, old)).crons:
            new = (
                without_schedule(workflow)
                if stem(name) == RETIRED
                else move_crons(checkout, name, workflow, now)
            )
    except Mistake as why:
        checkout.report(path, Mistake(f"The file is left alone. {why.what}", why.fix, why.line), "error")
        return
    new, remark = with_retirement_note(name, new)
    for mistake in (*filter(None, [remark]), *task_creators(old)):
        checkout.report(path, mistake)
    checkout.migration.change(checkout.root / path, old, new)
