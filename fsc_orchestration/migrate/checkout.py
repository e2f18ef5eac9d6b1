"""One repo while it is being migrated."""

from dataclasses import dataclass, field
from pathlib import Path

from fsc_orchestration.migrate.changes import Migration
from fsc_orchestration.migrate.seed import Seed, SeedRow
from fsc_orchestration.schedules.cells import split_name
from fsc_orchestration.schedules.files import FolderFiles
from fsc_orchestration.schedules.mistakes import Mistake, quoted
from fsc_orchestration.schedules.model import Severity, Trigger

RETIRED = "dbt_test_tasks"
"""It checks that the Snowflake tasks fire, so it would turn red once they stop."""


@dataclass
class Checkout:
    name: str
    root: Path
    workflows: list[str]
    """The workflow files' names."""
    seed: Seed
    migration: Migration = field(default_factory=Migration)
    added: set[str] = field(default_factory=set)
    """The workflows that have gained a row."""

    @property
    def files(self) -> FolderFiles:
        return FolderFiles(self.root)

    def tell(self, path: str, mistake: Mistake, severity: Severity = "warning") -> None:
        self.migration.tell(self.root / path, self.name, mistake, severity)

    def rows(self, file: str) -> list[SeedRow]:
        """Give a file's rows, or raise a Mistake if a row could not name that file alone."""
        workflow, _ = split_name(file)
        twins = [name for name in self.workflows if name != file and stem(name).lower() == workflow.lower()]
        if twins or workflow != stem(file) or split_name(f"./{workflow}") != (workflow, ""):
            raise Mistake(f"A row could not tell {quoted(file)} from another file.", "Rename it.")
        return self.seed.rows(workflow)

    def add(self, file: str, trigger: Trigger) -> SeedRow:
        self.added.add(stem(file))
        return self.seed.add(stem(file), trigger)


def stem(file: str) -> str:
    return file.rpartition(".")[0]
