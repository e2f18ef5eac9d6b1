"""The SQL that stops the old tasks, and the SQL that puts them back. Neither drops anything."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from fsc_orchestration.migrate.changes import Migration, read_text
from fsc_orchestration.migrate.task_export import Task
from fsc_orchestration.migrate.trigger_edit import line_end
from fsc_orchestration.schedules.mistakes import quoted

SUSPEND_FILE, RESTORE_FILE = "suspend_tasks.sql", "restore_tasks.sql"

_SCRIPTS = (
    (RESTORE_FILE, "RESUME", "-- The way back: starts the tasks that were running before the migration."),
    (SUSPEND_FILE, "SUSPEND", "-- Stops the tasks that the CSV replaces. Review it; run it at the cut-over."),
)


def as_before_the_cut_over(tasks: Iterable[Task], folder: Path) -> list[Task]:
    """An export made after our SQL ran shows its tasks as suspended. That must not switch their rows off."""
    ours = read_text(folder / RESTORE_FILE) or ""
    return [replace(task, started=True) if _statement(task, "RESUME") in ours else task for task in tasks]


def write_scripts(migration: Migration, tasks: Iterable[Task], folder: Path) -> None:
    """Only ever add to them, so that a fleet can be moved in batches."""
    unique = sorted({task.name: task for task in tasks}.values(), key=lambda task: (task.repo, task.name))
    for file, action, heading in _SCRIPTS:
        old = read_text(folder / file)
        lines = [
            f"{statement} -- {task.repo} {quoted(task.file)}"
            for task in unique
            if (statement := _statement(task, action)) not in (old or "")
        ]
        if lines:
            text = (old or heading).rstrip("\r\n")
            migration.change(folder / file, old, line_end(old or "").join([text, *lines, ""]))


def _statement(task: Task, action: str) -> str:
    # No IF EXISTS: it would also pass over a task that the role cannot see, which would then fire twice.
    return f"ALTER TASK {task.name} {action};"
