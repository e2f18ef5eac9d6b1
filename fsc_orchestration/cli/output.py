"""Tables, slots, problems and JSON on standard output. Users' text is never read as terminal codes."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger.model import Slot, State
from fsc_orchestration.ledger.wording import full_reason, what_is_sent
from fsc_orchestration.schedules.model import Problem
from fsc_orchestration.text import shorten
from fsc_orchestration.times import format_duration, parse_instant

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON in place of a table.")]
OutFile = Annotated[Path | None, typer.Option("--out", metavar="FILE", help="Write it as one HTML file.")]

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")

HEADINGS = ("DUE (UTC)", "SCHEDULE", "STATE", "LAG", "TOOK", "REASON", "RUN")
_LONGEST_INPUTS = 40
_COLOURS = {
    State.FAILED: "red",
    State.REFUSED: "red",
    State.TOO_LATE: "red",
    State.UNCLEAR: "yellow",
    State.RETRYING: "yellow",
    State.LOST: "yellow",
}

_IN_A_MESSAGE = str.maketrans({"%": "%25"})
_IN_A_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})
_NAMES = re.compile(r'"[^"]*"')


def print_json(value: object) -> None:
    typer.echo(msgspec.json.format(msgspec.json.encode(value, enc_hook=str)))


def read_time(option: str, text: str) -> datetime:
    try:
        return parse_instant(text)
    except ValueError as error:
        raise UserError(plain(f"{option}: {error}")) from None


def plain(text: str) -> str:
    return _CONTROL.sub(" ", text)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], colours: Sequence[str] = ()) -> None:
    """Align columns without wrapping them, so that links stay whole and grep works. `colours` is per row."""
    lines = [[plain(cell) for cell in row] for row in (headings, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    body = ["  ".join(map(str.ljust, line, widths, strict=False)).rstrip() for line in lines]
    heading = [typer.style(body.pop(0), bold=True)] if headings else []
    if colours:
        body = [typer.style(text, fg=fg) if fg else text for text, fg in zip(body, colours, strict=True)]
    typer.echo("\n".join([*heading, *body]))


def as_row(slot: Slot) -> tuple[str, ...]:
    lag, took = (format_duration(span) if span is not None else "" for span in (slot.lag, slot.duration))
    due = f"{slot.due_at:%Y-%m-%d %H:%M:%S}"
    name = f"{slot.key} {shorten(what_is_sent(slot), _LONGEST_INPUTS)}".strip()
    return due, name, _state(slot), lag, took, full_reason(slot), slot.run_url or ""


def colour(slot: Slot) -> str:
    return _COLOURS.get(slot.state, "")


def as_line(slot: Slot) -> str:
    return plain(" ".join(filter(None, [f"{slot.key}: {_state(slot)}.", slot.reason, slot.run_url])))


def as_json(slot: Slot) -> dict[str, object]:
    return {
        "repo": slot.repo,
        "workflow": slot.workflow,
        "due_at": slot.due_at,
        "state": slot.state,
        "reason": full_reason(slot),
        "reason_code": slot.reason_code,
        "cause": slot.cause,
        "asked_by": slot.asked_by,
        "ref": slot.request.ref,
        "inputs": slot.request.inputs_at(slot.due_at),
        "sent_at": slot.sent_at,
        "started_at": slot.started_at,
        "ended_at": slot.ended_at,
        "lag_seconds": slot.lag.total_seconds() if slot.lag is not None else None,
        "duration_seconds": slot.duration.total_seconds() if slot.duration is not None else None,
        "run_id": slot.run_id,
        "run_url": slot.run_url,
        "attempt": slot.attempt,
        "conclusion": slot.conclusion,
        "diagnosis": slot.diagnosis,
    }


def _state(slot: Slot) -> str:
    return slot.state.replace("_", " ")


def print_problems(problems: Iterable[Problem], most_places: int = 8) -> None:
    """Say a repeated problem once, with its other places. Warnings are alike if only their names differ."""
    alike: dict[tuple[str, str], list[Problem]] = defaultdict(list)
    for problem in problems:
        text = f"{problem.what} {problem.fix}"
        if problem.severity == "warning":
            text = _NAMES.sub("", text).replace(problem.repo, "")
        alike[problem.severity, text].append(problem)
    for first, *others in alike.values():
        typer.secho(plain(str(first)), fg="red" if first.severity == "error" else "yellow")
        if others:
            places = ", ".join(f"{own.file}:{own.line}" for own in others[:most_places])
            rest = ", ... (--json lists them all)" if others[most_places:] else ""
            typer.echo(plain(f"  {len(others):,} more like it: {places}{rest}"))


def print_annotations(problems: Iterable[Problem]) -> None:
    for problem in problems:
        # GitHub finds the file from the workspace, whichever folder the step runs in.
        file = plain(os.path.relpath(problem.file, os.environ.get("GITHUB_WORKSPACE") or "."))
        place = f"file={file.translate(_IN_A_PROPERTY)},line={problem.line}"
        typer.echo(f"::{problem.severity} {place}::{plain(str(problem)).translate(_IN_A_MESSAGE)}")
