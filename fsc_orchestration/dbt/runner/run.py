"""Running dbt commands in order, and telling what becomes of each node as it happens."""

import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from fsc_orchestration.dbt.manifest.cache import load_indexes
from fsc_orchestration.dbt.manifest.lineage import Lineage
from fsc_orchestration.dbt.manifest.parser import RelationKey, index_manifest
from fsc_orchestration.dbt.results.log_parser import LogText, Result, Status, consequences
from fsc_orchestration.dbt.runner.commands import Command
from fsc_orchestration.dbt.runner.prepare import package_variables
from fsc_orchestration.dbt.runner.project import Project, duckdb_files, duckdb_turn
from fsc_orchestration.ledger.model import Diagnosis
from fsc_orchestration.text import hide_secrets

EventReader = Callable[[subprocess.Popen[bytes], Path], Iterator[tuple[str, Mapping[str, Any] | None]]]
"""Gives what dbt prints, piece by piece, each with its structured event if it has one."""

_RESULT_EVENTS = {
    *(f"Log{kind}Result" for kind in ("Model", "Seed", "Snapshot", "Function", "Test")),
    "SkippingDetails",
}
_STATUSES = {"success": Status.BUILT, "pass": Status.PASSED, "warn": Status.WARNED, "skipped": Status.SKIPPED}
_LONGEST_STEP = 300


class DbtFailed(Exception):
    def __init__(self, diagnosis: Diagnosis) -> None:
        super().__init__(diagnosis.error)
        self.diagnosis = diagnosis


def run_commands(project: Project, commands: Sequence[Command], read_events: EventReader) -> Iterator[Result]:
    """Stops at the first command that fails, with DbtFailed."""
    for command in commands:
        with ExitStack() as held:
            for file in duckdb_files(project, command):
                held.enter_context(duckdb_turn(file))
            held.enter_context(project.packages_turn())
            scratch = held.enter_context(project.scratch())
            process = held.enter_context(project.start(command, scratch, "json"))
            watch = _Watch(project, scratch)
            for printed, event in read_events(process, scratch):
                if result := watch.see(printed, event):
                    yield result
            exit_code = process.wait()
        if exit_code or watch.selected_nothing:
            raise DbtFailed(watch.diagnosis(command, exit_code))


class _Watch:
    def __init__(self, project: Project, scratch: Path) -> None:
        self._project, self._scratch = project, scratch
        self._token_names = package_variables(project)
        self._text = LogText()
        self._results: list[Result] = []
        self.selected_nothing = False

    def see(self, printed: str, event: Mapping[str, Any] | None) -> Result | None:
        sys.stdout.write(shown := self._safe(printed))
        self._text.feed(shown.encode(errors="replace"))
        name = event["info"]["name"] if event else None
        self.selected_nothing |= name == "NothingToDo"
        if not event or name not in _RESULT_EVENTS:
            return None
        data = event["data"]
        node = data["node_info"]
        # A microbatch model has no status of its own, and the event's begins with its outcome.
        status = node["node_status"] if node["node_status"] not in {"", "None"} else data["status"].lower()
        label, key = self._known.get(node["unique_id"], (node["node_name"], None))
        result = Result(
            name=label,
            status=_STATUSES.get(status, Status.FAILED),
            is_test=node["resource_type"] in {"test", "unit_test"},
            key=key,
            seconds=data.get("execution_time"),
        )
        self._results.append(result)
        return result

    def diagnosis(self, command: Command, exit_code: int) -> Diagnosis:
        project = self._project
        lineage = Lineage(load_indexes(project.config).by_repo)
        if exit_code:
            error = self._text.error(project.env) or f"dbt ended with exit code {exit_code}."
        else:
            error = "The command selects nothing. Try its selectors with `dbt ls`."
        found = consequences(self._results, lineage, project.repo.name)
        return replace(found, step=self._safe(str(command))[:_LONGEST_STEP], error=error)

    @cached_property
    def _known(self) -> dict[str, tuple[str, RelationKey | None]]:
        # This run's own manifest: its target or vars may put a model elsewhere than the prepared one does.
        index = index_manifest((self._scratch / "manifest.json").read_bytes())
        tests = {test.id: (test.check, test.on) for test in index.tests}
        return tests | {node.id: (node.name, node.key) for node in index.nodes}

    def _safe(self, text: str) -> str:
        return hide_secrets(text, self._project.env, self._token_names)
