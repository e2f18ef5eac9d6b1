"""Migrating one repo. If its CSV cannot take the rows safely, nothing in it changes."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path, PurePosixPath

from fsc_orchestration.config import Repo
from fsc_orchestration.migrate.csv_edit import EditableCsv
from fsc_orchestration.migrate.dbt_edit import ViewsPackage, move_views, rebuild_seed_each_time
from fsc_orchestration.migrate.github_crons import Move, plan_move
from fsc_orchestration.migrate.model import RETIRED, Checkout, Migration, Urgency, read_text, stem
from fsc_orchestration.migrate.snowflake_tasks import Task, move_tasks, task_creators, with_retirement_note
from fsc_orchestration.migrate.workflow_edit import without_schedule
from fsc_orchestration.migrate.yaml_edit import line_end
from fsc_orchestration.schedules.event_reads import reads_the_event
from fsc_orchestration.schedules.loader import MAX_CSV_BYTES, NEW_CSV_PATH, SEED_NAME, SEED_PATHS, read_csv
from fsc_orchestration.schedules.model import LoadedCsv, Mistake, quoted
from fsc_orchestration.schedules.repo_files import WORKFLOWS_FOLDER, FolderFiles, as_text, ignored_by_git
from fsc_orchestration.schedules.workflow_file import WorkflowFile, Workflows, workflow_path
from fsc_orchestration.schedules.workflow_lint import clock_reads

MAX_SEARCHED_BYTES = 5_000_000

_NOT_THE_REPOS_OWN = {".git", ".venv", "venv", "dbt_packages", "dbt_modules", "target", "node_modules"}
_WORDS_OF_INTEREST = (b"schedule", b"workflow_dispatch", b"gha_task")
_NOT_A_SCRIPT = re.compile(
    rf"\A{re.escape(WORKFLOWS_FOLDER)}/[^/]+\.ya?ml\Z|\baction\.ya?ml\Z|\.(?:md|rst|txt|map)\Z"
)


def csv_path(repo: Repo, root: Path) -> str:
    """Return the CSV that is there, or else the place for a new one."""
    return repo.schedules or next((path for path in SEED_PATHS if (root / path).exists()), NEW_CSV_PATH)


def migrate_repo(
    repo: Repo, root: Path, tasks: Sequence[Task], export: Path, views: ViewsPackage | None, now: datetime
) -> tuple[Migration, list[Task]]:
    """Return the repo's migration, and the tasks that it makes needless."""
    files, path = FolderFiles(root), csv_path(repo, root)
    try:
        content, workflows, texts = files.read(path), Workflows(files), _search(root)
        if content is None and not repo.schedules:
            _refuse_a_second_csv(texts)
        old = "" if content is None else as_text(content, MAX_CSV_BYTES)
        old = old if old.strip("\ufeff \t\r\n") else ""
        if old:
            _refuse_errors(read_csv(repo, path, old, workflows.names))
        checkout = Checkout(repo.name, root, workflows, EditableCsv(old))
        to_suspend = move_tasks(checkout, tasks, export)
        checkout.csv.remove(RETIRED)
        scripts = {own: text for own, text in texts.items() if _is_script(own) and reads_the_event(text)}
        for name in workflows.names:
            _migrate_workflow(checkout, name, scripts, tasks, now)
        for own, text in texts.items():
            for mistake in task_creators(text):
                checkout.report(own, mistake, Urgency.ACT)
        if (new := checkout.csv.text()) != old:
            _read_back(checkout, read_csv(repo, path, new, workflows.names))
            # What the CSV needs is written first, then the CSV, and only then is a cron removed.
            workflow_files, checkout.edited = checkout.edited, dict(_unignored(root, path))
            if old and checkout.csv.new_columns():
                rebuild_seed_each_time(checkout, path)
            checkout.edited |= {path: new, **workflow_files}
        move_views(checkout, texts, views)
    except Mistake as why:
        return _refused(repo, root, path, why), []
    for own, text in checkout.edited.items():
        checkout.migration.change(root / own, read_text(root / own), text)
    return checkout.migration, to_suspend


def _refused(repo: Repo, root: Path, path: str, why: Mistake) -> Migration:
    migration = Migration()
    mistake = Mistake(f"Nothing in {root.resolve().name} is changed. {why.what}", why.fix, why.line)
    migration.report(root / path, repo.name, mistake, Urgency.FAILED)
    with suppress(Mistake):  # Its workflows may be what cannot be read.
        migration.tallies[repo.name].left_on_cron = len(Workflows(FolderFiles(root)).on_cron())
    return migration


def _search(root: Path) -> dict[str, str]:
    """Return the text of each file that git keeps and that may bear on the migration, by path."""
    texts = {}
    for folder, children, names in os.walk(root):
        children[:] = sorted(set(children) - _NOT_THE_REPOS_OWN)
        for file in (Path(folder, name) for name in sorted(names)):
            if file.is_symlink() or not file.is_file() or file.stat().st_size > MAX_SEARCHED_BYTES:
                continue
            path = file.relative_to(root).as_posix()
            content = FolderFiles(root).read(path) or b""
            if file.name == SEED_NAME or (
                b"\0" not in content and any(map(content.count, _WORDS_OF_INTEREST))
            ):
                texts[path] = content.decode(errors="replace")
    ignored = ignored_by_git(root, texts)
    return {path: text for path, text in texts.items() if path not in ignored}


def _is_script(path: str) -> bool:
    return not _NOT_A_SCRIPT.search(path)


def _refuse_a_second_csv(texts: Mapping[str, str]) -> None:
    """The first one's rows would never run."""
    for path in texts:
        if PurePosixPath(path).name == SEED_NAME:
            raise Mistake(
                f"It has a CSV at {quoted(path)}, where the scheduler would not look.",
                f"List the repo in fsc.toml with schedules = {quoted(path)}, and run this again.",
            )


def _refuse_errors(loaded: LoadedCsv) -> None:
    for problem in loaded.problems:
        if problem.severity == "error":
            raise Mistake(problem.what, problem.fix, problem.line)


def _read_back(checkout: Checkout, loaded: LoadedCsv) -> None:
    """No cron is removed unless the scheduler will find its row."""
    rows = {own.workflow: (*own.triggers, *own.disabled_triggers) for own in loaded.schedules}
    all_found = all(
        any((row.cron, row.inputs) == (trigger.cron, trigger.inputs) for row in rows.get(workflow, ()))
        for workflow, trigger in checkout.added
    )
    if loaded.broken or not loaded.complete or not all_found:
        raise Mistake("The CSV would not read rightly with rows added.", "Save it as a plain table first.")


def _unignored(root: Path, path: str) -> Iterator[tuple[str, str]]:
    """Return the .gitignore files that let git see the CSV, and nothing else that it ignored."""
    csv = PurePosixPath(path)
    steps = [*reversed(csv.parents[:-1]), csv]
    ignored = ignored_by_git(root, [str(step) for step in steps], even_if_tracked=True)
    for step in steps if ignored_by_git(root, [path]) else ():
        if str(step) in ignored:
            # The nearest .gitignore outranks all others. Git does not look inside a folder that it ignores.
            file = (step.parent / ".gitignore").as_posix()
            rules = ["/*", "!/.gitignore"] if str(step.parent) in ignored else []
            old = read_text(root / file) or ""
            name = re.sub(r"[*?\[\\]", r"\\\g<0>", step.name)
            lines = [old.rstrip("\r\n"), "# The scheduler reads its CSV from the repo.", *rules, f"!/{name}"]
            yield file, "".join(line + line_end(old) for line in lines if line)


def _migrate_workflow(
    checkout: Checkout, name: str, scripts: Mapping[str, str], tasks: Sequence[Task], now: datetime
) -> None:
    path = workflow_path(name)
    try:
        workflow = checkout.workflows.get(path)
        if workflow.crons and stem(name) == RETIRED:
            checkout.edited[path] = without_schedule(workflow)
        elif workflow.crons:
            move = plan_move(workflow, checkout.workflows, scripts, now)
            _move_crons(checkout, name, workflow, move, tasks)
    except Mistake as why:
        if b"schedule" in (FolderFiles(checkout.root).read(path) or b""):
            checkout.tally.left_on_cron += 1
            checkout.report(
                path, Mistake(f"The file is left alone. {why.what}", why.fix, why.line), Urgency.FAILED
            )
        return
    noted, remark = with_retirement_note(name, checkout.edited.get(path, workflow.text))
    if remark:
        checkout.edited[path] = noted
        checkout.report(path, remark, Urgency.NOTE)


def _move_crons(
    checkout: Checkout, name: str, workflow: WorkflowFile, move: Move, tasks: Sequence[Task]
) -> None:
    line = workflow.crons[0].line
    if task := next((task for task in tasks if task.started and task.file == name), None):
        what = f"This workflow fires from both this cron and the task {task.name} today."
        fix = "The times of both are kept. If one of them is a leftover, delete its row or its cron."
        checkout.report(workflow.path, Mistake(what, fix, line), Urgency.ACT)
    obstacles = list(move.obstacles)
    try:
        rows = checkout.rows(name)
        live = [row for row in rows if row.enabled is not False]
        for trigger in move.triggers:
            alike = [row.trigger for row in live if row.fires_at(trigger)]
            if alike and trigger not in alike:
                what = "Its row asks for another ref, inputs or command at the same minutes as this cron."
                raise Mistake(what, "Remove the cron if the row is right, or else the row.", line)
    except Mistake as obstacle:
        obstacles.append((workflow.path, obstacle))
    for path, why in obstacles:
        subject = "The workflow" if path == workflow.path else quoted(name)
        checkout.report(
            path, Mistake(f"{subject} is left alone. {why.what}", why.fix, why.line), Urgency.LEFT_ALONE
        )
    if obstacles:
        checkout.tally.left_on_cron += 1
        return
    repo = checkout.workflows
    for path, mistake in (*clock_reads(workflow, repo), *_unseen_calls(workflow, repo)):
        checkout.report(path, mistake, Urgency.NOTE)
    for trigger in move.triggers:
        same = [row for row in rows if row.trigger == trigger]
        if not same:
            checkout.add(name, trigger)
        elif all(row.enabled is False for row in same):
            same[0].switch(True)
    checkout.workflows = checkout.workflows.edited(move.edited)
    checkout.edited |= {file.path: file.text for file in move.edited}
    checkout.tally.moved.add(name)
    checkout.migration.crons_moved += len(move.triggers)


def _unseen_calls(workflow: WorkflowFile, workflows: Workflows) -> Iterator[tuple[str, Mistake]]:
    for file in workflows.with_callees(workflow):
        for uses in (job["uses"] for _, job in file.root["jobs"].pairs):
            if uses.text and not uses.text.startswith("./"):
                what = f"{uses.text} is in another repo, and was not searched for tests of the event."
                fix = "Look there for github.event_name before you merge."
                yield file.path, Mistake(what, fix, uses.line)
