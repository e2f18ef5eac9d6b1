"""Schedules, and the problems found in them. The ledger stores these, so a new field needs a default."""

import difflib
import hashlib
import json
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from fsc_orchestration.config import Policy

Severity = Literal["error", "warning"]


class Key(NamedTuple):
    repo: str
    workflow: str
    """The workflow file's name without its ending."""

    def __str__(self) -> str:
        return f"{self.repo}/{self.workflow}"


def work_of(ref: str | None, inputs: Mapping[str, str], dbt: str | None) -> str:
    """Name what a row asks for. Slots of the same work can stand in for one another, and no others can."""
    if not (ref or inputs or dbt):
        return ""
    return hashlib.sha256(json.dumps([ref, sorted(inputs.items()), dbt]).encode()).hexdigest()[:12]


class Trigger(Struct, frozen=True, kw_only=True):
    """One row: when it fires, and what it asks GitHub for. It has a cron or an `after`."""

    cron: str | None = None
    timezone: str = "UTC"
    offset: timedelta = timedelta(0)
    """How long after its cron's time it is due: the workflow's share of the row's jitter."""
    after: Key | None = None
    also_after: tuple[Key, ...] = ()
    """The further workflows of `a & b`."""
    ref: str | None = None
    inputs: dict[str, str] = {}
    dbt: str | None = None
    """dbt commands to run in Dagster, in place of the GitHub workflow."""

    @property
    def work(self) -> str:
        return work_of(self.ref, self.inputs, self.dbt)

    @property
    def upstream(self) -> tuple[Key, ...]:
        """The workflows that must all succeed before it runs."""
        return (self.after, *self.also_after) if self.after else ()

    @property
    def after_text(self) -> str:
        return " & ".join(map(str, self.upstream))

    @property
    def join_name(self) -> str:
        """Tells an `after` row from its workflow's others, in whichever order its names are written."""
        return " ".join([*sorted(map(str, self.upstream)), self.work])

    def with_upstream(self, keys: Iterable[Key]) -> Trigger:
        distinct = tuple(dict.fromkeys(keys))
        return replace(self, after=distinct[0], also_after=distinct[1:]) if distinct else self


class Schedule(Struct, frozen=True, kw_only=True):
    """A workflow's rows."""

    repo: str
    workflow: str
    triggers: tuple[Trigger, ...]
    """The enabled rows or, when the schedule is not enabled, all of them."""
    disabled_triggers: tuple[Trigger, ...] = ()
    """The disabled rows of a schedule that is enabled."""
    file: str | None = None
    """The workflow file's full name, where the row or the repo's files tell its ending."""
    enabled: bool = True
    policy: Policy = Policy()
    line: int = 0

    @property
    def key(self) -> Key:
        return Key(self.repo, self.workflow)

    @property
    def upstream(self) -> list[Key]:
        return list(dict.fromkeys(key for trigger in self.triggers for key in trigger.upstream))

    @property
    def uses_github(self) -> bool:
        return any(not trigger.dbt for trigger in self.triggers)


class Problem(Struct, frozen=True, kw_only=True):
    file: str
    line: int
    what: str
    fix: str
    severity: Severity = "error"
    repo: str = ""
    workflow: str | None = None

    def __str__(self) -> str:
        label = "warning: " if self.severity == "warning" else ""
        return f"{self.file}:{self.line}: {label}{self.what} {self.fix}"


class LoadedCsv(Struct, frozen=True, kw_only=True):
    """All that one CSV says, and all that is wrong with it."""

    file: str = ""
    schedules: tuple[Schedule, ...] = ()
    problems: tuple[Problem, ...] = ()
    broken: frozenset[str] = frozenset()
    """Workflows with a row that could not be read. Their last good version keeps running."""
    complete: bool = True
    """False when the file, or a row's name, could not be read: a workflow's absence then proves nothing."""
    exists: bool = True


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
