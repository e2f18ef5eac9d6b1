"""Migrating one repo. If its CSV cannot take the rows, nothing in it changes."""

import os
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from fsc_orchestration.config import Repo
from fsc_orchestration.migrate.changes import Change, Migration
from fsc_orchestration.migrate.checkout import RETIRED, Checkout, stem
from fsc_orchestration.migrate.github_crons import move_crons
from fsc_orchestration.migrate.old_operations import signposted, task_creators
from fsc_orchestration.migrate.seed import Seed
from fsc_orchestration.migrate.snowflake_tasks import move_tasks
from fsc_orchestration.migrate.task_export import Task
from fsc_orchestration.migrate.trigger_edit import without_schedule
from fsc_orchestration.schedules.files import FolderFiles, as_text, workflow_files
from fsc_orchestration.schedules.mistakes import Mistake, quoted
from fsc_orchestration.schedules.model import Reading
from fsc_orchestration.schedules.repo import SEED_NAME, SEED_PATHS, read_csv
from fsc_orchestration.schedules.rows import MAX_CSV_BYTES
from fsc_orchestration.schedules.workflow import MAX_WORKFLOW_BYTES, parse_workflow, workflow_path

_NOT_THE_REPOS_OWN = {"dbt_packages", "dbt_modules", "target", "node_modules", "venv"}


def seed_path(repo: Repo, root: Path) -> str:
    """Give the CSV that is there, or else a place where dbt would find a new one."""
    existing = (path for path in SEED_PATHS if (root / path).exists())
    usual = (path for path in SEED_PATHS if (root / path).parent.is_dir())
    return repo.schedules or next(existing, None) or next(usual, SEED_PATHS[0])


def migrate_repo(
    repo: Repo, root: Path, tasks: Sequence[Task], export: Path, now: datetime
) -> tuple[Migration, list[Task]]:
    """Give the repo's migration, and the tasks that it makes needless."""
    files, path = FolderFiles(root), seed_path(repo, root)
    try:
        content, names = files.read(path), workflow_files(files)
        if content is None and not repo.schedules:
            _refuse_a_second_seed(root)
        old = None if content is None else as_text(content, MAX_CSV_BYTES)
        filled = old if old and old.strip("\ufeff \t\r\n") else ""
        if filled:
            _refuse_errors(read_csv(repo, path, filled, names))
        checkout = Checkout(repo.name, root, names, Seed(filled))
        to_suspend = move_tasks(checkout, tasks, export)
        checkout.seed.remove(RETIRED)
        for name in names:
            _migrate_workflow(checkout, name, now)
        project = (files.read("dbt_project.yml") or b"").decode(errors="replace")
        for hook in task_creators(project):
            checkout.tell("dbt_project.yml", hook)
        if (new := checkout.seed.text()) != filled:
            _read_back(checkout, read_csv(repo, path, new, names))
            checkout.migration.changes.insert(0, Change(root / path, old, new))
    except Mistake as why:
        refused = Migration()
        mistake = Mistake(f"Nothing in {root.name} is changed. {why.what}", why.fix, why.line)
        refused.tell(root / path, repo.name, mistake, "error")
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


def _refuse_errors(reading: Reading) -> None:
    for problem in reading.problems:
        if problem.severity == "error":
            raise Mistake(problem.what, problem.fix, problem.line)


def _read_back(checkout: Checkout, reading: Reading) -> None:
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
        checkout.tell(path, Mistake(f"The file is left alone. {why.what}", why.fix, why.line), "error")
        return
    new, remark = signposted(name, new)
    for mistake in (*filter(None, [remark]), *task_creators(old)):
        checkout.tell(path, mistake)
    checkout.migration.change(checkout.root / path, old, new)
