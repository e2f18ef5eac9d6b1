"""A CSV as people and spreadsheets save it.

The standard library's reader lets one stray quote swallow the rows below it. Here it costs only its own row.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from fsc_orchestration.schedules.model import Mistake

MAX_ROWS = 50_000
MAX_TITLE_LINES = 50

_SEPARATORS = ",;\t|"
_LINE = re.compile(r"([^\r\n]*)(?:\r\n|\r|\n|\Z)")
_LINE_END = re.compile(r"\r\n|\r|\n")
_PADDING = " \t\r\n\xa0\u200b\ufeff"


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]
    """Without their padding. After a stray quote, only the cells before it."""
    stray_quote: bool
    span: tuple[int, int]
    """Where it stands in the text, without its line end."""


@dataclass(frozen=True)
class Table:
    separator: str
    header: Row
    columns: list[str]
    """For each heading, the caller's name for it, or "" for a foreign one."""
    rows: list[Row]

    def cell(self, row: Row, column: str) -> str:
        return next((cell for name, cell in zip(self.columns, row.cells, strict=False) if name == column), "")


def normalized_heading(heading: str) -> str:
    """Make "Workflow Name", "WORKFLOW_NAME" and "workflowName" the same."""
    return re.sub(r"[\W_]+", "", heading.lower())


def read_table(
    text: str,
    *,
    known: Mapping[str, str],
    required: Collection[str],
    one_line: Collection[str] = (),
) -> Table:
    """Find the header and read the rows below it.

    `known` maps headings to column names. A line break inside a `one_line` column is a quote left open.
    """
    names = {normalized_heading(heading): column for heading, column in known.items()}
    for number, line in enumerate(islice(_LINE.finditer(text), MAX_TITLE_LINES), 1):
        for separator in _SEPARATORS:
            columns = [names.get(normalized_heading(heading), "") for heading in line[1].split(separator)]
            if not set(required) <= set(columns):
                continue
            header = next(_rows(text, line.start(), number, separator, ()))
            columns = [names.get(normalized_heading(heading), "") for heading in header.cells]
            if header.stray_quote or not set(required) <= set(columns):
                continue
            unbroken = {index for index, column in enumerate(columns) if column in one_line}
            _, *rows = islice(_rows(text, line.start(), number, separator, unbroken), MAX_ROWS + 2)
            if len(rows) > MAX_ROWS:
                raise Mistake(f"The file has more than {MAX_ROWS:,} rows.", "Split it.", rows[-1].line)
            # Files that were joined together repeat their header.
            return Table(separator, header, columns, [row for row in rows if row.cells != header.cells])
    what = "The file has no header that names its columns." if text.strip(_PADDING) else "The file is empty."
    raise Mistake(what, f"Its first line should have at least: {','.join(required)}")


def _rows(text: str, at: int, line: int, separator: str, unbroken: Collection[int]) -> Iterator[Row]:
    mark = re.escape(separator)
    pad = f"[{_PADDING.translate({ord(char): None for char in separator + chr(10) + chr(13)})}]*+"
    cell_pattern = re.compile(
        rf'{pad}(?:"((?:[^"]++|"")*+)"{pad}|(?!")([^{mark}\r\n]*+))({mark}|\r\n|\r|\n|\Z)'
    )
    nothing = re.compile(rf"[{_PADDING}{mark}]*[\r\n]")
    while at < len(text):
        if blank := nothing.match(text, at):
            line += count_lines(blank[0])
            at = blank.end()
        start, cells = at, list[str]()
        while match := cell_pattern.match(text, at):
            cell = (match[2] if match[1] is None else match[1].replace('""', '"')).strip(_PADDING)
            if len(cells) in unbroken and _LINE_END.search(cell):
                match = None
                break
            cells.append(cell)
            at = match.end()
            if match[3] != separator:
                break
        if match:
            end = match.start(3)
        else:
            rest = _LINE_END.search(text, at)
            end, at = rest.span() if rest else (len(text), len(text))
        if any(cells) or not match:
            yield Row(line, cells, stray_quote=not match, span=(start, end))
        line += count_lines(text[start:at])


def count_lines(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")
