"""Problems as lines for people, or as annotations for GitHub Actions."""

import os
from collections.abc import Iterable

import typer

from fsc_orchestration.cli.output import plain
from fsc_orchestration.schedules.model import Problem

_IN_A_MESSAGE = str.maketrans({"%": "%25"})
_IN_A_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


def print_problems(problems: Iterable[Problem]) -> None:
    for problem in problems:
        typer.secho(plain(str(problem)), fg="red" if problem.severity == "error" else "yellow")


def print_annotations(problems: Iterable[Problem]) -> None:
    for problem in problems:
        # GitHub finds the file from the workspace, whichever folder the step runs in.
        file = plain(os.path.relpath(problem.file, os.environ.get("GITHUB_WORKSPACE") or "."))
        place = f"file={file.translate(_IN_A_PROPERTY)},line={problem.line}"
        typer.echo(f"::{problem.severity} {place}::{plain(str(problem)).translate(_IN_A_MESSAGE)}")
