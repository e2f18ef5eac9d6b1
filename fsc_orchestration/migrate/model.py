"""What a migration would do and has to say, kept apart from doing it."""

import difflib
import io
import os
import shutil
from collections import defaultdict
from dataclasses import dataclass, field
from enum import IntEnum
from operator import itemgetter
from pathlib import Path

from msgspec.structs import replace

from fsc_orchestration.errors import UserError
from fsc_orchestration.migrate.csv_edit import EditableCsv, EditableRow
from fsc_orchestration.schedules.csv_columns import split_name
from fsc_orchestration.schedules.model import Mistake, Problem, Severity, Trigger, quoted
from fsc_orchestration.schedules.repo_files import MAX_FILE_BYTES, FolderFiles, as_text, from_here
from fsc_orchestration.schedules.workflow_file import Workflows


@dataclass(frozen=True)
class Change:
    file: Path
    old: str | None
    """None for a new file."""
    new: str

    def diff(self) -> str:
        name = from_here(self.file).lstrip("/")
        old, new = (io.StringIO(text, newline="").readlines() for text in (self.old or "", self.new))
        lines = difflib.unified_diff(old, new, "/dev/null" if self.old is None else f"a/{name}", f"b/{name}")
        return "".join(
            line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
        )

    def line_after(self, line: int) -> int:
        """Return where a line of the old text stands in the new."""
        old, new = ((text or "").split("\n") for text in (self.old, self.new))
        for _, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
            if start < line <= end:
                return max(min(new_start + line - start, new_end), 1)
        return line

    def write(self) -> None:
        """Replace the file in one step, so that a full disk or a crash leaves the old one."""
        target = self.file.resolve()
        draft = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(self.new.encode())
                if self.old is not None:
                    shutil.copymode(target, draft)
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
        except OSError as error:
            raise UserError(
                f"{self.file}: {error.strerror}. Mend that and run the command again; it goes on from here."
            ) from None


class Urgency(IntEnum):
    FAILED = 0
    """A repo or a file could not be migrated."""
    ACT = 1
    """Left as it is, something would run twice, stop or break."""
    LEFT_ALONE = 2
    NOTE = 3


@dataclass
class Tally:
    """What becomes of one repo's workflows."""

    moved: set[str] = field(default_factory=set)
    left_on_cron: int = 0
    left_as_tasks: int = 0


@dataclass
class Migration:
    changes: list[Change] = field(default_factory=list)
    """In an order that is safe to stop in: a row is written before its cron is removed."""
    remarks: list[tuple[Urgency, Problem]] = field(default_factory=list)
    tallies: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    crons_moved: int = 0
    tasks_moved: int = 0

    @property
    def problems(self) -> list[Problem]:
        """Worst first."""
        return [problem for _, problem in sorted(dict.fromkeys(self.remarks), key=itemgetter(0))]

    def write(self) -> None:
        """Apply the changes, and point the remarks at their lines as they now stand."""
        for change in self.changes:
            change.write()
        edited = {from_here(change.file): change for change in self.changes if change.old}
        self.remarks = [
            (urgency, replace(own, line=edited[own.file].line_after(own.line)) if own.file in edited else own)
            for urgency, own in self.remarks
        ]

    def change(self, file: Path, old: str | None, new: str) -> None:
        if new != (old or ""):
            self.changes.append(Change(file, old, new))

    def report(self, file: Path, repo: str, mistake: Mistake, urgency: Urgency) -> None:
        severity: Severity = "error" if urgency is Urgency.FAILED else "warning"
        self.remarks.append((urgency, mistake.at(from_here(file), repo, severity=severity)))

    def include(self, other: Migration) -> None:
        self.changes += other.changes
        self.remarks += other.remarks
        self.tallies |= other.tallies
        self.crons_moved += other.crons_moved
        self.tasks_moved += other.tasks_moved


def read_text(file: Path) -> str | None:
    """Return a file that the migration adds to, with its line ends as they are."""
    try:
        content = FolderFiles(file.parent).read(file.name)
        return None if content is None else as_text(content, MAX_FILE_BYTES)
    except Mistake as mistake:
        raise UserError(f"{file}:{mistake.line}: {mistake}") from None


UNKNOWN_OWNER = "OWNER_UNKNOWN"
RETIRED = "dbt_test_tasks"
"""It checks that the Snowflake tasks fire, so it would turn red once they stop."""


@dataclass
class Checkout:
    name: str
    root: Path
    workflows: Workflows
    csv: EditableCsv
    migration: Migration = field(default_factory=Migration)
    added: list[tuple[str, Trigger]] = field(default_factory=list)
    """The new rows, by workflow."""
    edited: dict[str, str] = field(default_factory=dict)
    """The new text of files, by path, in the order to write them."""

    @property
    def tally(self) -> Tally:
        return self.migration.tallies[self.name]

    def text(self, path: str) -> str | None:
        return self.edited[path] if path in self.edited else read_text(self.root / path)

    def report(self, path: str, mistake: Mistake, urgency: Urgency) -> None:
        self.migration.report(self.root / path, self.name, mistake, urgency)

    def rows(self, file: str) -> list[EditableRow]:
        """Return a file's rows, or raise a Mistake if a row could not name that file alone."""
        workflow, _ = split_name(file)
        twins = [
            name for name in self.workflows.names if name != file and stem(name).lower() == workflow.lower()
        ]
        if twins or workflow != stem(file) or split_name(f"./{workflow}") != (workflow, ""):
            raise Mistake(f"A row could not tell {quoted(file)} from another file.", "Rename it.")
        return self.csv.rows(workflow)

    def add(self, file: str, trigger: Trigger) -> EditableRow:
        self.added.append((stem(file), trigger))
        return self.csv.add(stem(file), trigger)


def stem(file: str) -> str:
    return file.rpartition(".")[0]
