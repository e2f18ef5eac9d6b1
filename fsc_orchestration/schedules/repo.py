"""From a repo's files to its schedules."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from fsc_orchestration.config import Policy, Repo
from fsc_orchestration.schedules.cells import CRON
from fsc_orchestration.schedules.files import RepoFiles, as_text, workflow_files
from fsc_orchestration.schedules.mistakes import Mistake, quoted
from fsc_orchestration.schedules.model import Key, Problem, Reading, Schedule, Severity, Trigger
from fsc_orchestration.schedules.rows import (
    MAX_CSV_BYTES,
    Entry,
    heading_warnings,
    read_entries,
    read_schedules_table,
)

SEED_NAME = "github_actions__workflows.csv"
SEED_PATHS = (f"data/{SEED_NAME}", f"seeds/{SEED_NAME}")


class _Listing:
    """The repo's workflow files, by their names without the ending."""

    def __init__(self, names: Iterable[str]) -> None:
        self._files: dict[str, list[str]] = defaultdict(list)
        self._spellings: dict[str, set[str]] = defaultdict(set)
        for name in names:
            stem = name.rpartition(".")[0]
            self._files[stem].append(name)
            self._spellings[stem.lower()].add(stem)

    def spelling(self, workflow: str) -> str:
        """GitHub minds letter case and spreadsheets do not, so the file's own case wins."""
        spellings = self._spellings.get(workflow.lower(), ())
        return next(iter(spellings)) if len(spellings) == 1 else workflow

    def files(self, workflow: str) -> list[str]:
        return self._files.get(workflow, [])


def read_repo(repo: Repo, files: RepoFiles) -> Reading:
    """Read a repo's CSV. Bad content becomes Problems; only an outage of `files` raises."""
    paths = (repo.schedules,) if repo.schedules else SEED_PATHS
    path = paths[0]
    try:
        for path in paths:
            if (content := files.read(path)) is not None:
                return read_csv(repo, path, as_text(content, MAX_CSV_BYTES), workflow_files(files))
        path = paths[0]
        raise Mistake(
            f"There is no {' or '.join(paths)}.",
            "Create it with `fsc migrate`, or check this repo's `path` and `schedules` in fsc.toml.",
        )
    except Mistake as mistake:
        return Reading(file=path, problems=(mistake.at(path, repo.name),), complete=False)


def read_csv(repo: Repo, path: str, text: str, workflow_names: Iterable[str]) -> Reading:
    """Raises a Mistake if the text is no table of schedules."""
    table, listing = read_schedules_table(text), _Listing(workflow_names)
    entries = list(read_entries(table))
    by_workflow: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.workflow:
            entry.workflow = listing.spelling(entry.workflow)
            by_workflow[entry.workflow].append(entry)
    schedules = [_schedule(repo, workflow, own, listing) for workflow, own in by_workflow.items()]

    def problems(entry: Entry, severity: Severity) -> Iterable[Problem]:
        for mistake in entry.errors if severity == "error" else entry.warnings:
            yield replace(mistake.at(path, repo.name, entry.workflow, severity), line=entry.line)

    header = Entry(table.header.line, warnings=list(heading_warnings(table)))
    return Reading(
        file=path,
        schedules=tuple(schedule for schedule in schedules if schedule),
        problems=tuple(
            problem
            for entry in (header, *entries)
            for problem in (*problems(entry, "error"), *problems(entry, "warning"))
        ),
        broken=frozenset(entry.workflow for entry in entries if entry.workflow and entry.errors),
        complete=all(entry.workflow for entry in entries),
    )


def _schedule(repo: Repo, workflow: str, entries: list[Entry], listing: _Listing) -> Schedule | None:
    """Join a workflow's rows. A row that contradicts an earlier one gains an error."""
    agreed: dict[str, Any] = {}
    for entry in entries:
        if entry.errors:
            continue
        own = {column: entry.values[column] for column in Policy.__struct_fields__ if column in entry.values}
        if entry.ending:
            own["file"] = workflow + entry.ending
        entry.errors += [
            Mistake(
                f"An earlier row of {quoted(workflow)} has another {column}.",
                "A workflow has only one. Make the rows agree, or give it on one row only.",
            )
            for column, value in own.items()
            if agreed.get(column, value) != value
        ]
        if not entry.errors:
            agreed |= own
    good = [entry for entry in entries if not entry.errors]
    candidates = [agreed.pop("file")] if "file" in agreed else listing.files(workflow)
    if good and len(candidates) > 1:
        good[0].errors.append(
            Mistake(f"Both {' and '.join(map(quoted, candidates))} exist.", "Write the name with its ending.")
        )
        return None
    if not good:
        return None
    enabled = [entry for entry in good if entry.values.get("enabled", True)]
    return Schedule(
        repo=repo.name,
        workflow=workflow,
        triggers=tuple(_trigger(repo, entry.values, listing) for entry in enabled or good),
        file=candidates[0] if candidates else None,
        enabled=bool(enabled),
        policy=replace(repo.policy, **agreed),
        line=(enabled or good)[0].line,
    )


def _trigger(repo: Repo, values: dict[str, Any], listing: _Listing) -> Trigger:
    return Trigger(
        cron=values.get(CRON),
        timezone=values.get("timezone", "UTC"),
        after=_upstream(repo, values["after"], listing) if "after" in values else None,
        ref=values.get("ref", repo.ref),
        inputs=values.get("inputs", {}),
        dbt=values.get("dbt"),
    )


def _upstream(repo: Repo, parts: tuple[str, ...], listing: _Listing) -> Key:
    *named, workflow = parts
    # What is left out, the owner or both owner and repo, is this repo's.
    name = "/".join([*repo.name.split("/")[: 2 - len(named)], *named])
    if name.lower() == repo.name.lower():
        return Key(repo.name, listing.spelling(workflow))
    return Key(name, workflow)
