"""Problems as lines for people, or as annotations for GitHub Actions."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable

import typer

from fsc_orchestration.cli.output import plain
from fsc_orchestration.schedules.model import Problem

_IN_A_MESSAGE = str.maketrans({"%": "%25"})
_IN_A_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})
_NAMES = re.compile(r'"[^"]*"')
_MOST_PLACES = 20


def print_problems(problems: Iterable[Problem]) -> None:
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
            places = ", ".join(f"{own.file}:{own.line}" for own in others[:_MOST_PLACES])
            rest = ", ... (--json lists them all)" if others[_MOST_PLACES:] else ""
            typer.echo(plain(f"  {len(others):,} more like it: {places}{rest}"))


def print_annotations(problems: Iterable[Problem]) -> None:
    for problem in problems:
        # GitHub finds the file from the workspace, whichever folder the step runs in.
        file = plain(os.path.relpath(problem.file, os.environ.get("GITHUB_WORKSPACE") or "."))
        place = f"file={file.translate(_IN_A_PROPERTY)},line={problem.line}"
        typer.echo(f"::{problem.severity} {place}::{plain(str(problem)).translate(_IN_A_MESSAGE)}")
