"""The schedules CSV, row by row."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from fsc_orchestration.schedules.cells import (
    CRON,
    HEADINGS,
    NAME,
    READERS,
    meant_column,
    split_name,
    unquoted,
)
from fsc_orchestration.schedules.cron import parse_cron
from fsc_orchestration.schedules.mistakes import Mistake, quoted
from fsc_orchestration.schedules.table import Row, Table, count_lines, read_table, squeezed

MAX_CSV_BYTES = 5_000_000
MAX_COLUMNS = 20_000  # A spreadsheet can save 16,384, nearly all of them empty.

_MOST_COMMAS_IN_A_CRON = 100
_EMPTY_IN_AN_EXPORT = ("null", "\\n", "nan", "n/a", "#n/a", "-")
_CONFLICT_MARKER = re.compile(r"(?<![^\r\n\ufeff])(?:<{7}|>{7})")


@dataclass
class Entry:
    """What one row says."""

    line: int
    workflow: str | None = None
    """None if the name could not be read."""
    ending: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    """By column, for the cells that are not blank."""
    errors: list[Mistake] = field(default_factory=list)
    warnings: list[Mistake] = field(default_factory=list)


def read_schedules_table(text: str) -> Table:
    """A table whose rows all use `after` may leave the cron column out."""
    if marker := _CONFLICT_MARKER.search(text):
        raise _merge_conflict(count_lines(text[: marker.start()]) + 1)
    table = read_table(text, known=HEADINGS, required=(NAME,), one_line=(NAME, CRON))
    # The inner markers count only as rows: above the header, ======= may underline a title.
    for row in table.rows:
        if row.cells and row.cells[0].startswith(("=======", "|||||||")):
            raise _merge_conflict(row.line)
    if len(table.columns) > MAX_COLUMNS:
        raise Mistake(f"The file has more than {MAX_COLUMNS:,} columns.", "Remove some.", table.header.line)
    if CRON not in table.columns and "after" not in table.columns:
        raise Mistake(f"There is no {CRON} column.", f"Name the crons' column {CRON}.", table.header.line)
    return table


def _merge_conflict(line: int) -> Mistake:
    return Mistake(
        "This line is left from a git merge conflict, so none of the file's rows are read.",
        "Keep the rows that you want, and delete the marker lines.",
        line,
    )


def heading_warnings(table: Table) -> Iterator[Mistake]:
    for heading, column in zip(table.header.cells, table.columns, strict=True):
        meant = None if column or not heading else meant_column(squeezed(heading))
        if meant and meant not in table.columns:
            yield Mistake(
                f"The column {quoted(heading)} is passed over.",
                f"If it is meant to take effect, use a column named {meant}.",
                table.header.line,
            )


def read_entries(table: Table) -> Iterator[Entry]:
    for row in table.rows:
        entry = Entry(row.line)
        try:
            if _is_comment(table, row):
                continue
            _read_row(table, row, entry)
        except Mistake as mistake:
            entry.errors.append(mistake)
        yield entry


def _is_comment(table: Table, row: Row) -> bool:
    if not row.cells or not row.cells[0].startswith("#"):
        return False
    if table.columns[0] in (NAME, CRON) or not table.cell(row, NAME):
        return True
    raise Mistake(
        f"It is unclear whether {quoted(row.cells[0])} is a value or comments the row out.",
        f"Make {NAME} the first column, or switch the row off with an enabled column.",
    )


def _read_row(table: Table, row: Row, entry: Entry) -> None:
    # A fault in the row's shape shifts its cells, so only a name in the first column can be trusted.
    if table.columns[0] == NAME and row.cells:
        entry.workflow, entry.ending = split_name(row.cells[0])
    _check_shape(table, row)
    entry.workflow, entry.ending = split_name(table.cell(row, NAME))
    texts: dict[str, str] = {}
    for column, text in zip(table.columns, row.cells, strict=False):
        if (
            column
            and text
            and text.lower() not in _EMPTY_IN_AN_EXPORT
            and texts.setdefault(column, text) != text
        ):
            raise Mistake(f"Two columns give different values for {column}.", "Remove one of the columns.")
    texts.pop(NAME, None)
    for column, text in texts.items():
        try:
            entry.values[column] = READERS[column](text)
        except Mistake as mistake:
            entry.errors.append(mistake)
    if CRON in texts and "after" in texts:
        raise Mistake("The row has both a cron and an after.", "Keep one, or give each its own row.")
    if CRON not in texts and "after" not in texts:
        raise Mistake(f"{quoted(entry.workflow)} has no {CRON}.", 'Give it a cron, such as "15 * * * *".')
    entry.warnings += _warnings(entry.values)


def _check_shape(table: Table, row: Row) -> None:
    if row.stray_quote:
        raise Mistake(
            "A quote is left open, doubled, or followed by other text.",
            'Put one " at each end of the cell, as in "5,35 * * * *", and nothing after it.',
        )
    if cron := _cron_cut_at_commas(table, row):
        raise Mistake(
            "The commas in the schedule cut it into several cells.", f"Quote the schedule: {quoted(cron)}."
        )
    if any(row.cells[len(table.columns) :]):
        raise Mistake(
            f"The row has {len(row.cells)} cells and the header has {len(table.columns)}.",
            f"Quote any cell that holds {quoted(table.separator)}, or add the missing heading.",
        )


def _cron_cut_at_commas(table: Table, row: Row) -> str | None:
    if table.separator != "," or CRON not in table.columns:
        return None
    start = table.columns.index(CRON)
    pieces = row.cells[start : start + _MOST_COMMAS_IN_A_CRON]
    if not pieces or not pieces[0] or (len(row.cells) <= len(table.columns) and _is_cron(pieces[0])):
        return None
    joined = (unquoted(",".join(pieces[:count])) for count in range(len(pieces), 1, -1) if pieces[count - 1])
    return next(filter(_is_cron, joined), None)


def _is_cron(text: str) -> bool:
    try:
        READERS[CRON](text)
    except Mistake:
        return False
    return True


def _warnings(values: dict[str, Any]) -> Iterator[Mistake]:
    if CRON in values:
        for unit, step in parse_cron(values[CRON]).overlong_steps:
            yield Mistake(
                f"{quoted(values[CRON])} is not every {step} {unit.name}s: "
                f"a step starts again after {unit.name} {unit.high}, so only its first {unit.name} fires.",
                "Write the times that you want, on several rows if need be.",
            )
    if "dbt" in values and "inputs" in values:
        yield Mistake("A row with a dbt command does not use its inputs.", "Pass them with --vars.")
