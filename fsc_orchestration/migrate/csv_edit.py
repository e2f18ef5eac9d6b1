"""A repo's CSV, edited in place: rows that do not change keep their bytes."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field

from fsc_orchestration.migrate.yaml_edit import line_end
from fsc_orchestration.schedules.csv_columns import CRON, NAME
from fsc_orchestration.schedules.csv_table import Row
from fsc_orchestration.schedules.loader import read_rows, read_schedules_table
from fsc_orchestration.schedules.model import Trigger

_LINE_END = re.compile(r"\r\n|\r|\n|")


@dataclass
class EditableRow:
    trigger: Trigger
    enabled: bool | None
    """None: the cell is blank, which means true."""
    source: Row | None = None
    """None for a row that the migration adds."""
    new_cells: dict[str, str] = field(default_factory=dict)

    def switch(self, enabled: bool) -> None:
        self.enabled = enabled
        self.new_cells["enabled"] = str(enabled).lower()

    def fires_at(self, other: Trigger) -> bool:
        return (self.trigger.cron, self.trigger.timezone) == (other.cron, other.timezone)


class EditableCsv:
    def __init__(self, text: str) -> None:
        """Take a file without errors, or "" to start one."""
        self._is_new = not text
        self._text = text or f"{NAME},{CRON}\n"
        self._table = read_schedules_table(self._text)
        self._rows: dict[str, list[EditableRow]] = defaultdict(list)
        self._added: list[EditableRow] = []
        self._removed: set[int] = set()
        sources = {row.line: row for row in self._table.rows}
        for entry in read_rows(self._table):
            values = entry.values
            trigger = Trigger(
                cron=values.get(CRON),
                timezone=values.get("timezone", "UTC"),
                ref=values.get("ref"),
                inputs=values.get("inputs", {}),
                dbt=values.get("dbt"),
            )
            self.rows(entry.workflow or "").append(
                EditableRow(trigger, values.get("enabled"), sources[entry.line])
            )

    def rows(self, workflow: str) -> list[EditableRow]:
        return self._rows[workflow.lower()]

    def add(self, workflow: str, trigger: Trigger) -> EditableRow:
        # "./" keeps a name from being a comment to us, a formula to a spreadsheet, or a null to anyone.
        name = workflow if re.match(r"(?!(null|nan)\Z)\w", workflow, re.IGNORECASE) else f"./{workflow}"
        cells = {NAME: name, CRON: trigger.cron or ""}
        if trigger.timezone != "UTC":
            cells["timezone"] = trigger.timezone
        if trigger.inputs:
            cells["inputs"] = _inputs_cell(trigger.inputs)
        row = EditableRow(trigger, None, new_cells=cells)
        self.rows(workflow).append(row)
        self._added.append(row)
        return row

    def remove(self, workflow: str) -> bool:
        """Remove the rows that start a workflow on GitHub. Returns whether there were any."""
        rows = self.rows(workflow)
        lines = {row.source.line for row in rows if row.source and not row.trigger.dbt}
        rows[:] = [row for row in rows if row.trigger.dbt]
        self._removed |= lines
        return bool(lines)

    def new_columns(self) -> list[str]:
        written = {column for rows in self._rows.values() for row in rows for column in row.new_cells}
        return [
            own
            for own in (CRON, "timezone", "inputs", "enabled")
            if own in written - set(self._table.columns)
        ]

    def text(self) -> str:
        if self._is_new and not self._added:
            return ""
        table, text = self._table, self._text
        rows = [row for own in self._rows.values() for row in own]
        extra = self.new_columns()
        columns = [*table.columns, *extra]
        by_line = {row.source.line: row for row in rows if row.source}
        at = table.header.span[1]
        pieces = [text[:at], *(table.separator + column for column in extra)]
        for source in table.rows:
            start, end = source.span
            row = by_line.get(source.line)
            pieces.append(text[at:start])
            at = end
            if source.line in self._removed:
                at += len(match[0]) if (match := _LINE_END.match(text, end)) else 0
            elif row and row.new_cells:
                pieces.append(self._line(columns, source.cells, row.new_cells))
            else:
                # dbt wants every row of a seed as wide as its header.
                padding = len(columns) - len(source.cells) if row and extra else 0
                pieces.append(text[start:end] + table.separator * padding)
        edited, ending = "".join(pieces) + text[at:], line_end(text)
        if self._added and not edited.endswith(("\r", "\n")):
            edited += ending
        return edited + "".join(self._line(columns, [], row.new_cells) + ending for row in self._added)

    def _line(self, columns: list[str], old: list[str], new: dict[str, str]) -> str:
        cells = []
        for column, was in zip(columns, old + [""] * len(columns), strict=False):
            cell = new.get(column, was)
            needs_quotes = column == CRON or set(cell) & set(f'{self._table.separator}"\r\n')
            cells.append('"{}"'.format(cell.replace('"', '""')) if cell and needs_quotes else cell)
        return self._table.separator.join(cells)


def _inputs_cell(inputs: dict[str, str]) -> str:
    if any("'" in value for value in inputs.values()):
        return json.dumps(inputs, ensure_ascii=False)
    quote = {key: "" if re.fullmatch(r"[a-z0-9_.-]+", value) else "'" for key, value in inputs.items()}
    return "; ".join(f"{key}={quote[key]}{value}{quote[key]}" for key, value in inputs.items())
