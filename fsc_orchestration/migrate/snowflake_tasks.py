"""Snowflake tasks: reading their export, giving them rows, and the SQL that stops and restores them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fsc_orchestration.errors import UserError
from fsc_orchestration.migrate.csv_edit import EditableRow
from fsc_orchestration.migrate.model import RETIRED, Checkout, Migration, Urgency, read_text, stem
from fsc_orchestration.migrate.yaml_edit import line_end
from fsc_orchestration.schedules.cron import parse_cron
from fsc_orchestration.schedules.csv_columns import read_timezone
from fsc_orchestration.schedules.csv_table import Row, Table, read_table
from fsc_orchestration.schedules.event_expressions import MARKER
from fsc_orchestration.schedules.model import Mistake, Trigger, nearest, quoted
from fsc_orchestration.schedules.repo_files import MAX_FILE_BYTES, FolderFiles, as_text

_IDENTITY = ("database_name", "schema_name", "name")
_REQUIRED = (*_IDENTITY, "schedule", "state", "definition")
_HEADINGS = {column: column for column in (*_REQUIRED, "condition", "predecessors", "task_relations")}
_STATES = {"started": True, "suspended": False}

_TEXT_OR_COMMENT = re.compile(r"('(?:[^'\\]++|\\.)*+'?)|(?:--|//)[^\r\n]*+|/\*.*?(?:\*/|\Z)", re.DOTALL)
_CALL = re.compile(r'workflow_dispatches"?\s*+\(', re.IGNORECASE)
_TARGET = re.compile(r"\s*+'([\w.-]++)'\s*+,\s*+'([\w.-]++)'\s*+,\s*+'([^']++)'\s*+")
_HAS_FINALIZER = re.compile(r'"FinalizerTask"\s*:\s*"[^"]', re.IGNORECASE)
_NO_BODY = re.compile(r"(?:,\s*+NULL\s*+)?\)", re.IGNORECASE)
# Whatever makes the dispatch depend on something, or is work that would stop with the task.
_OTHER_WORK = re.compile(
    r"\b(?:IFF?|CASE|WHERE|FOR|WHILE|LOOP|REPEAT|INSERT|UPDATE|DELETE|MERGE|CREATE|ALTER|DROP|TRUNCATE|COPY"
    r"|EXECUTE(?!\s++IMMEDIATE\s++\$\$)|CALL(?!\s++SYSTEM\$SET_RETURN_VALUE)|FROM(?!\s++TABLE\s*+\(\s*+RESULT_SCAN))\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Task:
    """A task that starts a workflow."""

    line: int
    name: str
    """In full, and quoted for SQL."""
    started: bool
    repo: str = ""
    file: str = ""
    trigger: Trigger | None = None
    obstacle: str = ""
    """Why no row can take its place, if it has no trigger."""

    @property
    def database(self) -> str:
        return self.name.partition('"."')[0]


def read_tasks(export: Path) -> list[Task]:
    """Read all of it or nothing: a task that was passed over would go on firing."""
    try:
        content = FolderFiles(export.parent).read(export.name)
        if content is None:
            raise UserError(f"{export}: there is no such file. Check the path.")
        table = read_table(as_text(content, MAX_FILE_BYTES), known=_HEADINGS, required=_REQUIRED)
        # A task names those that it runs after, and a finalizer names the task that it tidies up after.
        followed = {
            name.replace('"', "").replace("\\", "").upper()
            for row in table.rows
            for column in ("predecessors", "task_relations")
            for name in re.findall(r"[^\s,:\[\]{}]+", table.cell(row, column))
        }
        tasks = [_task(table, row, followed) for row in table.rows]
    except Mistake as mistake:
        raise UserError(f"{export}:{mistake.line}: {mistake}") from None
    return [task for task in tasks if task]


def _task(table: Table, row: Row, followed: set[str]) -> Task | None:
    parts, state = [table.cell(row, column) for column in _IDENTITY], table.cell(row, "state").lower()
    cut_short = len(row.cells) <= max(map(table.columns.index, _REQUIRED))
    if row.stray_quote or cut_short or any(row.cells[len(table.columns) :]):
        fix = "Export it again as CSV, with quotes around cells that hold commas or line breaks."
        raise Mistake("This row's cells do not match the header.", fix, row.line)
    if state not in _STATES or not all(parts):
        fix = "A task has a database, a schema, a name, and a state of started or suspended."
        raise Mistake(f"This is not a task: {quoted('.'.join(parts))} is {quoted(state)}.", fix, row.line)
    sql = _TEXT_OR_COMMENT.sub(lambda match: match[1] or " ", table.cell(row, "definition"))
    if not (call := _CALL.search(sql)):
        return None
    name = ".".join('"{}"'.format(part.replace('"', '""')) for part in parts)
    if not (target := _TARGET.match(sql, call.end())):
        return Task(row.line, name, _STATES[state], obstacle="Its repo or workflow is not plain text.")
    trigger, obstacle = None, ""
    if not _NO_BODY.match(sql, target.end()):
        obstacle = "It passes a ref or inputs."
    elif _CALL.search(sql, call.end()) or _OTHER_WORK.search(_TEXT_OR_COMMENT.sub(" ", sql)):
        obstacle = "It does more than start one workflow."
    elif table.cell(row, "condition").lower() not in ("", "null", "none", "\\n"):
        obstacle = "It runs only when its WHEN condition holds."
    elif ".".join(parts).upper() in followed or _HAS_FINALIZER.search(table.cell(row, "task_relations")):
        obstacle = "Other tasks, or a finalizer, run after it, and would stop with it."
    else:
        try:
            trigger = _trigger(table.cell(row, "schedule"))
        except Mistake as mistake:
            obstacle = mistake.what
    return Task(row.line, name, _STATES[state], f"{target[1]}/{target[2]}", target[3], trigger, obstacle)


def _trigger(schedule: str) -> Trigger:
    words = schedule.split()
    if len(words) < 4 or [word.upper() for word in words[:2]] != ["USING", "CRON"]:
        raise Mistake(f"Its schedule, {quoted(schedule)}, is not a cron.", "")
    return Trigger(cron=parse_cron(" ".join(words[2:-1])).text, timezone=read_timezone(words[-1]))


def move_tasks(checkout: Checkout, tasks: Sequence[Task], export: Path) -> list[Task]:
    """Give a repo's tasks their rows, and return the running ones that must be suspended."""
    # Some repos build their tasks from the seed, and a task outlives the row that made it.
    built_from_seed = any(row.source for task in tasks for row in checkout.csv.rows(stem(task.file)))
    running = [task for task in tasks if task.started]
    files, databases = {task.file for task in running}, {task.database for task in running}
    # A development database, where nothing runs, has suspended copies at times of their own.
    suspended = [
        task
        for task in tasks
        if not task.started and task.file not in files and (task.database in databases or not databases)
    ]
    to_suspend = []
    for task in (*running, *suspended):
        try:
            remark = None if stem(task.file) == RETIRED else _move(checkout, task, built_from_seed)
        except Mistake as mistake:
            checkout.tally.left_as_tasks += 1
            checkout.migration.report(
                export, checkout.name, left_alone(task, mistake.what), Urgency.LEFT_ALONE
            )
            continue
        to_suspend += [task] if task.started else []
        if remark:
            checkout.migration.report(export, checkout.name, remark, Urgency.ACT)
    return to_suspend


def left_alone(task: Task, reason: str) -> Mistake:
    fix = "Write its row yourself and suspend it, or let it be."
    return Mistake(f"The task {task.name} is left alone. {reason}", fix, task.line)


def _move(checkout: Checkout, task: Task, built_from_seed: bool) -> Mistake | None:
    """Edit the task's rows, and return what a person should know about it, if anything."""
    if task.trigger is None:
        raise Mistake(task.obstacle, "")
    if task.file not in checkout.workflows.names:
        return _orphan(checkout, task)
    # A row with the marker stands for a GitHub cron, whatever the task does.
    rows = [row for row in checkout.rows(task.file) if MARKER not in row.trigger.inputs]
    old = [row for row in rows if row.source]
    same = [row for row in rows if row.fires_at(task.trigger)]
    if not task.started:
        return _switch_off(checkout, task, same if same or old else [checkout.add(task.file, task.trigger)])
    checkout.tally.moved.add(task.file)
    if old and all(row.enabled is False for row in same):
        return Mistake(
            f"The task {task.name} runs at {quoted(task.trigger.cron or '')} {task.trigger.timezone}, "
            f"and no enabled row of {quoted(stem(task.file))} does. The rows are kept as they are.",
            "If the task is right, correct the row.",
            task.line,
        )
    if not same:
        checkout.add(task.file, task.trigger)
        if built_from_seed:
            return Mistake(
                f"The task {task.name} is an orphan: its row is gone. It still runs, so it gets one.",
                "Delete that row if the workflow was meant to stop.",
                task.line,
            )
    return None


def _orphan(checkout: Checkout, task: Task) -> Mistake:
    names = checkout.workflows.names
    # The row of load.yaml is not the row of a task that still asks for load.yml.
    has_file = any(stem(name).lower() == stem(task.file).lower() for name in names)
    result = (
        "Its row is removed." if not has_file and checkout.csv.remove(stem(task.file)) else "It gets no row."
    )
    close = nearest(task.file[:200], names, cutoff=0.85)
    return Mistake(
        f"The task {task.name} is an orphan: its repo has no {quoted(task.file)}. {result}",
        f"If it means {quoted(close)}, add a row for that."
        if close
        else "Check that the checkout is current.",
        task.line,
    )


def _switch_off(checkout: Checkout, task: Task, rows: list[EditableRow]) -> Mistake | None:
    """A row that says enabled=true in so many words has been decided on, and stays."""
    undecided = [row for row in rows if row.enabled is None]
    for row in undecided:
        row.switch(False)
    checkout.migration.tasks_moved += bool(undecided)
    if not any(row.source for row in undecided):
        return None
    what = f"The task {task.name} is suspended, so its row is switched off."
    return Mistake(what, "If the workflow should run, set enabled to true.", task.line)


SUSPEND_FILE, RESTORE_FILE = "suspend_tasks.sql", "restore_tasks.sql"

_SCRIPTS = (
    (RESTORE_FILE, "RESUME", "-- The way back: starts the tasks that were running before the migration."),
    (SUSPEND_FILE, "SUSPEND", "-- Stops the tasks that the CSV replaces. Review it; run it at the cut-over."),
)


def unsuspend_our_own(tasks: Iterable[Task], folder: Path) -> list[Task]:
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
        migration.tasks_moved += len(lines) if file == SUSPEND_FILE else 0
        if lines:
            text = (old or heading).rstrip("\r\n")
            migration.change(folder / file, old, line_end(old or "").join([text, *lines, ""]))


def _statement(task: Task, action: str) -> str:
    # No IF EXISTS: it would also pass over a task that the role cannot see, which would then fire twice.
    return f"ALTER TASK {task.name} {action};"


_RETIRED_SIGN = "# Retired: the Snowflake tasks that this checked have stopped. Use `fsc status`."
_REPLACED_SIGN = "# This no longer pauses or resumes any schedule. Use `fsc pause` and `fsc resume`."
_CREATES_TASKS = re.compile(r"^(?![ \t]*--)(?:(?!\bmacro )[^#\r\n])*?\bcreate_gha_tasks\b", re.MULTILINE)


def with_retirement_note(file: str, text: str) -> tuple[str, Mistake | None]:
    """Return the text with a first line that says what replaced it, and a remark if that line is new."""
    if stem(file) == RETIRED:
        sign = _RETIRED_SIGN
        remark = Mistake(
            f"{RETIRED} is retired, since it would turn red once the tasks stop.",
            "`fsc status` and alerts replace it. Delete the file after the cut-over.",
        )
    elif file.startswith("dbt_alter_") and "task" in (file + text).lower():
        sign = _REPLACED_SIGN
        remark = Mistake(
            "This workflow will no longer pause anything, and resuming with it would fire workflows twice.",
            "Use `fsc pause` and `fsc resume`. Delete the file after the cut-over.",
        )
    else:
        return text, None
    if sign in text:
        return text, None
    body = text.removeprefix("\ufeff")
    return text.removesuffix(body) + sign + line_end(text) + body, remark


def task_creators(text: str) -> Iterator[Mistake]:
    for match in _CREATES_TASKS.finditer(text):
        yield Mistake(
            "This creates the Snowflake tasks again, so the next deploy would fire workflows twice.",
            "Remove the call to create_gha_tasks.",
            text.count("\n", 0, match.start()) + 1,
        )
