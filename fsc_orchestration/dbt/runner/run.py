"""Running a dbt command, and telling what becomes of each node as it happens."""

import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from fsc_orchestration.dbt.manifest.parser import RelationKey, index_manifest
from fsc_orchestration.dbt.results.diagnosis import consequences
from fsc_orchestration.dbt.results.log_parser import LogParser, Result
from fsc_orchestration.dbt.runner.commands import Command
from fsc_orchestration.dbt.runner.prepare import package_variables
from fsc_orchestration.dbt.runner.project import Project, duckdb_files, duckdb_turn
from fsc_orchestration.dbt.runner.standby import StandbyDbt
from fsc_orchestration.ledger.model import Diagnosis
from fsc_orchestration.ledger.node_results import Status
from fsc_orchestration.text import hide_secrets

_RESULT_EVENTS = {
    *(f"Log{kind}Result" for kind in ("Model", "Seed", "Snapshot", "Function", "Test", "Freshness")),
    "SkippingDetails",
}
_STATUSES = {"success": Status.BUILT, "pass": Status.PASSED, "warn": Status.WARNED, "skipped": Status.SKIPPED}
_LONGEST_STEP = 300


class DbtFailed(Exception):
    def __init__(self, diagnosis: Diagnosis) -> None:
        super().__init__(diagnosis.error)
        self.diagnosis = diagnosis


def run_command(project: Project, command: Command, standby: StandbyDbt | None = None) -> Iterator[Result]:
    """Yield each node's result, and raise DbtFailed if the command fails.

    dbt explains failures and warnings at a command's end, so such a test's result waits until then.
    A failed model's is yielded at once, and again with its error.
    """
    with ExitStack() as held:
        for file in duckdb_files(project, command):
            held.enter_context(duckdb_turn(file))
        held.enter_context(project.packages_turn())
        scratch, process = held.enter_context(_started(project, command, standby))
        output = _CommandOutput(project, scratch)
        for printed, event in _events(process):
            result = output.read(printed, event)
            if result and not (result.is_test and _is_trouble(result)):
                yield result
        exit_code = process.wait()
    yield from output.explained_troubles()
    if exit_code or output.selected_nothing:
        raise DbtFailed(output.diagnosis(command, exit_code))


@contextmanager
def _started(
    project: Project, command: Command, standby: StandbyDbt | None
) -> Iterator[tuple[Path, subprocess.Popen[bytes]]]:
    if standby and standby.fits(project, command):
        with standby.released() as started:
            yield started
        return
    if standby:
        standby.close()
    with project.scratch() as scratch, project.start(command, scratch, "json") as process:
        yield scratch, process


def _events(process: subprocess.Popen[bytes]) -> Iterator[tuple[str, Mapping[str, Any] | None]]:
    """Give what dbt prints, line by line, each with its structured event if it has one."""
    assert process.stdout
    for line in process.stdout:
        try:
            event = msgspec.json.decode(line)
            yield f"{event['info']['msg']}\n", event
        except ValueError, KeyError, TypeError:  # A Python model or a traceback printed it.
            yield line.decode(errors="replace"), None


def _is_trouble(result: Result) -> bool:
    return result.status in {Status.FAILED, Status.WARNED}


class _CommandOutput:
    """Prints what one dbt command says, without secrets, and keeps its results."""

    def __init__(self, project: Project, scratch: Path) -> None:
        self._project, self._scratch = project, scratch
        self._token_names = package_variables(project)
        self._log = LogParser()
        self._results: list[tuple[str, Result]] = []
        self.selected_nothing = False

    def read(self, printed: str, event: Mapping[str, Any] | None) -> Result | None:
        sys.stdout.write(shown := self._safe(printed))
        self._log.read_event(shown.removesuffix("\n"))
        name = event["info"]["name"] if event else None
        self.selected_nothing |= name == "NothingToDo"
        if not event or name not in _RESULT_EVENTS:
            return None
        data = event["data"]
        node, is_freshness = data["node_info"], name == "LogFreshnessResult"
        # A microbatch model has no status of its own, and the event's begins with its outcome.
        has_status = node["node_status"] not in {"", "None"} and not is_freshness
        status = _STATUSES.get(node["node_status"] if has_status else data["status"].lower(), Status.FAILED)
        label, key = self._known.get(node["unique_id"], (node["node_name"], None))
        result = Result(
            name=label,
            status=status,
            is_test=is_freshness or node["resource_type"] in {"test", "unit_test"},
            is_freshness=is_freshness,
            key=key,
            seconds=data.get("execution_time"),
            failing_rows=data.get("num_failures") or None,
        )
        self._results.append((node["node_name"], result))
        return result

    def explained_troubles(self) -> Iterator[Result]:
        for node_name, result in self._results:
            if _is_trouble(result):
                yield replace(result, message=self._log.message_about(node_name, self._project.env))

    def diagnosis(self, command: Command, exit_code: int) -> Diagnosis:
        project = self._project
        if exit_code:
            error = self._log.error(project.env) or f"dbt ended with exit code {exit_code}."
        else:
            error = "The command selects nothing. Try its selectors with `dbt ls`."
        found = consequences(project.config, project.repo.name, (result for _, result in self._results))
        return replace(found, step=self._safe(str(command))[:_LONGEST_STEP], error=error)

    @cached_property
    def _known(self) -> dict[str, tuple[str, RelationKey | None]]:
        # This run's own manifest: its target or vars may put a model elsewhere than the prepared one does.
        index = index_manifest((self._scratch / "manifest.json").read_bytes())
        tests = {test.id: (test.check, test.on) for test in index.tests}
        return tests | {node.id: (node.name, node.key) for node in (*index.nodes, *index.sources)}

    def _safe(self, text: str) -> str:
        return hide_secrets(text, self._project.env, self._token_names)
