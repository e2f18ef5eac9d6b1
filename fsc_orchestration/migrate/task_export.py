"""An export of Snowflake's SHOW TASKS, and the workflow that each task starts."""

import re
from dataclasses import dataclass
from pathlib import Path

from fsc_orchestration.errors import UserError
from fsc_orchestration.schedules.cells import read_timezone
from fsc_orchestration.schedules.cron import parse_cron
from fsc_orchestration.schedules.files import MAX_FILE_BYTES, FolderFiles, as_text
from fsc_orchestration.schedules.mistakes import Mistake, quoted
from fsc_orchestration.schedules.model import Trigger
from fsc_orchestration.schedules.table import Row, Table, read_table

_IDENTITY = ("database_name", "schema_name", "name")
_REQUIRED = (*_IDENTITY, "schedule", "state", "definition")
_HEADINGS = {column: column for column in (*_REQUIRED, "condition", "predecessors")}
_STATES = {"started": True, "suspended": False}

_TEXT_OR_COMMENT = re.compile(r"('(?:[^'\\]++|\\.)*+'?)|(?:--|//)[^\r\n]*+|/\*.*?(?:\*/|\Z)", re.DOTALL)
_CALL = re.compile(r'workflow_dispatches"?\s*+\(', re.IGNORECASE)
_TARGET = re.compile(r"\s*+'([\w.-]++)'\s*+,\s*+'([\w.-]++)'\s*+,\s*+'([^']++)'\s*+")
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


def read_tasks(export: Path) -> list[Task]:
    """Read all of it or nothing: a task that was passed over would go on firing."""
    try:
        content = FolderFiles(export.parent).read(export.name)
        if content is None:
            raise UserError(f"{export}: there is no such file. Check the path.")
        table = read_table(as_text(content, MAX_FILE_BYTES), known=_HEADINGS, required=_REQUIRED)
        followed = {
            name.replace('"', "").replace("\\", "").upper()
            for row in table.rows
            for name in re.findall(r"[^\s,\[\]]+", table.cell(row, "predecessors"))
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
    elif ".".join(parts).upper() in followed:
        obstacle = "Other tasks run after it, and would stop with it."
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
