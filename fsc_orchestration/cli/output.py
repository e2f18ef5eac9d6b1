"""Tables and JSON on standard output. Users' text is never read as markup or terminal codes."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec
import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON in place of a table.")]

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def print_json(value: object) -> None:
    typer.echo(msgspec.json.format(msgspec.json.encode(value, enc_hook=str)))


def plain(text: str) -> str:
    return _CONTROL.sub(" ", text)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], colours: Sequence[str] = ()) -> None:
    """Align columns without wrapping them, so that links stay whole and grep works. `colours` is per row."""
    lines = [[plain(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    heading, *body = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    if colours:
        body = [typer.style(text, fg=fg) if fg else text for text, fg in zip(body, colours, strict=True)]
    typer.echo("\n".join([typer.style(heading, bold=True), *body]))
