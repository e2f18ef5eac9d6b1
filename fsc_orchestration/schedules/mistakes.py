"""What a reader raises, before the caller adds the file and line that make it a Problem."""

import difflib
from collections.abc import Iterable

from fsc_orchestration.schedules.model import Problem, Severity

_LONGEST_QUOTE = 80


class Mistake(ValueError):
    def __init__(self, what: str, fix: str, line: int = 1) -> None:
        super().__init__(f"{what} {fix}")
        self.what = what
        self.fix = fix
        self.line = line

    def at(self, file: str, repo: str, workflow: str | None = None, severity: Severity = "error") -> Problem:
        return Problem(
            file=file,
            line=self.line,
            what=self.what,
            fix=self.fix,
            severity=severity,
            repo=repo,
            workflow=workflow,
        )


def quoted(text: str) -> str:
    """Show a user's text in a message: short, on one line, with what is invisible spelt out."""
    short = text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."
    return '"' + "".join(char if char.isprintable() else ascii(char)[1:-1] for char in short) + '"'


def nearest(name: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower = {choice.lower(): choice for choice in sorted(choices)}
    close = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[close[0]] if close else None
