"""What reading a repo's CSV yields. The ledger stores these, so a change here needs a migration."""

from typing import Literal, NamedTuple

from msgspec import Struct

from fsc_orchestration.config import Policy

Severity = Literal["error", "warning"]


class Key(NamedTuple):
    repo: str
    workflow: str
    """The workflow file's name without its ending."""

    def __str__(self) -> str:
        return f"{self.repo}/{self.workflow}"


class Trigger(Struct, frozen=True, kw_only=True):
    """One row: when it fires, and what it asks GitHub for. It has a cron or an `after`."""

    cron: str | None = None
    timezone: str = "UTC"
    after: Key | None = None
    ref: str | None = None
    inputs: dict[str, str] = {}
    dbt: str | None = None
    """dbt commands to run in Dagster, in place of the GitHub workflow."""


class Schedule(Struct, frozen=True, kw_only=True):
    """A workflow's rows."""

    repo: str
    workflow: str
    triggers: tuple[Trigger, ...]
    """The enabled rows or, when the schedule is not enabled, all of them."""
    file: str | None = None
    """The workflow file's full name, where the row or the repo's files tell its ending."""
    enabled: bool = True
    policy: Policy = Policy()
    line: int = 0

    @property
    def key(self) -> Key:
        return Key(self.repo, self.workflow)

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


class Reading(Struct, frozen=True, kw_only=True):
    """All that one CSV says, and all that is wrong with it."""

    file: str = ""
    schedules: tuple[Schedule, ...] = ()
    problems: tuple[Problem, ...] = ()
    broken: frozenset[str] = frozenset()
    """Workflows with a row that could not be read. Their last good version keeps running."""
    complete: bool = True
    """False when the file, or a row's name, could not be read: a workflow's absence then proves nothing."""
