"""Giving a repo's Snowflake tasks their rows."""

from collections.abc import Sequence
from pathlib import Path

from fsc_orchestration.migrate.checkout import RETIRED, Checkout, stem
from fsc_orchestration.migrate.seed import SeedRow
from fsc_orchestration.migrate.task_export import Task
from fsc_orchestration.schedules.mistakes import Mistake, nearest, quoted


def move_tasks(checkout: Checkout, tasks: Sequence[Task], export: Path) -> list[Task]:
    """Give the running tasks that must be suspended."""
    # Some repos build their tasks from the seed, and a task outlives the row that made it.
    built_from_seed = any(row.source for task in tasks for row in checkout.seed.rows(stem(task.file)))
    running = {(task.file, str(task.trigger)) for task in tasks if task.started}
    to_suspend = []
    for task in sorted(tasks, key=lambda task: not task.started):
        # A development database has a suspended copy of each task.
        if not task.started and (task.file, str(task.trigger)) in running:
            continue
        try:
            remark = None if stem(task.file) == RETIRED else _move(checkout, task, built_from_seed)
            to_suspend += [task] if task.started else []
        except Mistake as mistake:
            remark = left_alone(task, mistake.what)
        if remark:
            checkout.migration.tell(export, checkout.name, remark)
    return to_suspend


def left_alone(task: Task, reason: str) -> Mistake:
    fix = "Write its row yourself and suspend it, or let it be."
    return Mistake(f"The task {task.name} is left alone. {reason}", fix, task.line)


def _move(checkout: Checkout, task: Task, built_from_seed: bool) -> Mistake | None:
    """Give what a person should know about it."""
    if task.trigger is None:
        raise Mistake(task.obstacle, "")
    if task.file not in checkout.workflows:
        close = nearest(task.file[:200], checkout.workflows, cutoff=0.85)
        return Mistake(
            f"The task {task.name} is an orphan: {checkout.name} has no {quoted(task.file)}. It gets no row.",
            f"If it means {quoted(close)}, add a row for that."
            if close
            else "Check that the checkout is current.",
            task.line,
        )
    rows = checkout.rows(task.file)
    old = [row for row in rows if row.source]
    same = [row for row in rows if row.fires_at(task.trigger)]
    if not task.started:
        return _switch_off(checkout, task, same if same or old else [checkout.add(task.file, task.trigger)])
    if old and all(row.enabled is False for row in same):
        return Mistake(
            f"The task {task.name} runs at {quoted(task.trigger.cron or '')} {task.trigger.timezone}, "
            f"and no enabled row of {quoted(stem(task.file))} does. The rows are kept as they are.",
            "If the task is right, correct the row.",
            task.line,
        )
    if not same:
        checkout.add(task.file, task.trigger)
        checkout.migration.tasks_moved += 1
        if built_from_seed:
            return Mistake(
                f"The task {task.name} is an orphan: its row is gone. It still runs, so it gets one.",
                "Delete that row if the workflow was meant to stop.",
                task.line,
            )
    return None


def _switch_off(checkout: Checkout, task: Task, rows: list[SeedRow]) -> Mistake | None:
    """A row that says enabled=true in so many words has been decided on, and stays."""
    undecided = [row for row in rows if row.enabled is None]
    for row in undecided:
        row.switch(False)
    checkout.migration.tasks_moved += bool(undecided)
    if not any(row.source for row in undecided):
        return None
    what = f"The task {task.name} is suspended, so its row is switched off."
    return Mistake(what, "If the workflow should run, set enabled to true.", task.line)
