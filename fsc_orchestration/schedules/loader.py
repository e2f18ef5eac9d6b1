"""Finding a repo's CSV, and turning its rows into schedules."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from fsc_orchestration.config import Policy, Repo
from fsc_orchestration.schedules.cron import parse_cron
from fsc_orchestration.schedules.csv_columns import (
    CRON,
    HEADINGS,
    NAME,
    READERS,
    meant_column,
    split_name,
    unquoted,
)
from fsc_orchestration.schedules.csv_table import Row, Table, count_lines, normalized_heading, read_table
from fsc_orchestration.schedules.due_times import stable_offset
from fsc_orchestration.schedules.model import (
    Key,
    LoadedCsv,
    Mistake,
    Problem,
    Schedule,
    Severity,
    Trigger,
    quoted,
)
from fsc_orchestration.schedules.repo_files import WORKFLOWS_FOLDER, RepoFiles, as_text, git, workflow_files

MAX_CSV_BYTES = 5_000_000
MAX_COLUMNS = 20_000  # A spreadsheet can save 16,384, nearly all of them empty.

_MOST_COMMAS_IN_A_CRON = 100
_EMPTY_IN_AN_EXPORT = ("null", "\\n", "nan", "n/a", "#n/a", "-")
_CONFLICT_MARKER = re.compile(r"(?<![^\r\n\ufeff])(?:<{7}|>{7})")


@dataclass
class CsvRow:
    """What one row says."""

    line: int
    workflow: str | None = None
    """None if the name could not be read."""
    ending: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    """By column, for the cells that are not blank."""
    errors: list[Mistake] = field(default_factory=list)
    warnings: list[Mistake] = field(default_factory=list)


def read_schedules_table(text: str) -> Table:
    """Read the CSV as a table. It may lack the cron column if its rows use `after`."""
    if marker := _CONFLICT_MARKER.search(text):
        raise _merge_conflict(count_lines(text[: marker.start()]) + 1)
    table = read_table(text, known=HEADINGS, required=(NAME,), one_line=(NAME, CRON))
    # The inner markers count only as rows: above the header, ======= may underline a title.
    for row in table.rows:
        if row.cells and row.cells[0].startswith(("=======", "|||||||")):
            raise _merge_conflict(row.line)
    if len(table.columns) > MAX_COLUMNS:
        raise Mistake(f"The file has more than {MAX_COLUMNS:,} columns.", "Remove some.", table.header.line)
    if CRON not in table.columns and "after" not in table.columns:
        raise Mistake(f"There is no {CRON} column.", f"Name the crons' column {CRON}.", table.header.line)
    return table


def _merge_conflict(line: int) -> Mistake:
    return Mistake(
        "This line is left from a git merge conflict, so none of the file's rows are read.",
        "Keep the rows that you want, and delete the marker lines.",
        line,
    )


def heading_warnings(table: Table) -> Iterator[Mistake]:
    for heading, column in zip(table.header.cells, table.columns, strict=True):
        meant = None if column or not heading else meant_column(normalized_heading(heading))
        if meant and meant not in table.columns:
            yield Mistake(
                f"The column {quoted(heading)} is passed over.",
                f"If it is meant to take effect, use a column named {meant}.",
                table.header.line,
            )


def read_rows(table: Table) -> Iterator[CsvRow]:
    for row in table.rows:
        parsed = CsvRow(row.line)
        try:
            if _is_comment(table, row):
                continue
            _read_row(table, row, parsed)
        except Mistake as mistake:
            parsed.errors.append(mistake)
        yield parsed


def _is_comment(table: Table, row: Row) -> bool:
    if not row.cells or not row.cells[0].startswith("#"):
        return False
    if table.columns[0] in (NAME, CRON) or not table.cell(row, NAME):
        return True
    raise Mistake(
        f"It is unclear whether {quoted(row.cells[0])} is a value or comments the row out.",
        f"Make {NAME} the first column, or switch the row off with an enabled column.",
    )


def _read_row(table: Table, row: Row, parsed: CsvRow) -> None:
    # A fault in the row's shape shifts its cells, so only a name in the first column can be trusted.
    if table.columns[0] == NAME and row.cells:
        parsed.workflow, parsed.ending = split_name(row.cells[0])
    _check_shape(table, row)
    parsed.workflow, parsed.ending = split_name(table.cell(row, NAME))
    texts: dict[str, str] = {}
    for column, text in zip(table.columns, row.cells, strict=False):
        if (
            column
            and text
            and text.lower() not in _EMPTY_IN_AN_EXPORT
            and texts.setdefault(column, text) != text
        ):
            raise Mistake(f"Two columns give different values for {column}.", "Remove one of the columns.")
    texts.pop(NAME, None)
    for column, text in texts.items():
        try:
            parsed.values[column] = READERS[column](text)
        except Mistake as mistake:
            parsed.errors.append(mistake)
    if CRON in texts and "after" in texts:
        raise Mistake("The row has both a cron and an after.", "Keep one, or give each its own row.")
    if CRON not in texts and "after" not in texts:
        raise Mistake(f"{quoted(parsed.workflow)} has no {CRON}.", 'Give it a cron, such as "15 * * * *".')
    parsed.warnings += _warnings(parsed.values)


def _check_shape(table: Table, row: Row) -> None:
    if row.stray_quote:
        raise Mistake(
            "A quote is left open, doubled, or followed by other text.",
            'Put one " at each end of the cell, as in "5,35 * * * *", and nothing after it.',
        )
    if cron := _cron_cut_at_commas(table, row):
        raise Mistake(
            "The commas in the schedule cut it into several cells.", f"Quote the schedule: {quoted(cron)}."
        )
    if any(row.cells[len(table.columns) :]):
        raise Mistake(
            f"The row has {len(row.cells)} cells and the header has {len(table.columns)}.",
            f"Quote any cell that holds {quoted(table.separator)}, or add the missing heading.",
        )


def _cron_cut_at_commas(table: Table, row: Row) -> str | None:
    if table.separator != "," or CRON not in table.columns:
        return None
    start = table.columns.index(CRON)
    pieces = row.cells[start : start + _MOST_COMMAS_IN_A_CRON]
    if not pieces or not pieces[0] or (len(row.cells) <= len(table.columns) and _is_cron(pieces[0])):
        return None
    joined = (unquoted(",".join(pieces[:count])) for count in range(len(pieces), 1, -1) if pieces[count - 1])
    return next(filter(_is_cron, joined), None)


def _is_cron(text: str) -> bool:
    try:
        READERS[CRON](text)
    except Mistake:
        return False
    return True


def _warnings(values: dict[str, Any]) -> Iterator[Mistake]:
    if CRON in values:
        for unit, step in parse_cron(values[CRON]).overlong_steps:
            yield Mistake(
                f"{quoted(values[CRON])} is not every {step} {unit.name}s: "
                f"a step starts again after {unit.name} {unit.high}, so only its first {unit.name} fires.",
                "Write the times that you want, on several rows if need be.",
            )
        if meant := parse_cron(values[CRON]).as_nth_weekday():
            yield Mistake(
                f"{quoted(values[CRON])} fires on each of those days, and also on that weekday every week: "
                "about ten times a month.",
                f"For once a month, write {quoted(meant)}.",
            )
    elif values.get("jitter") and "after" in values:
        yield Mistake("A row with an after does not use its jitter.", "Leave it blank.")
    if "dbt" in values and "inputs" in values:
        yield Mistake("A row with a dbt command does not use its inputs.", "Pass them with --vars.")


SEED_NAME = "github_actions__workflows.csv"
NEW_CSV_PATH = f".github/{SEED_NAME}"
"""dbt never loads it from here, so it cannot overwrite a table of the same name."""
SEED_PATHS = (f"data/{SEED_NAME}", f"seeds/{SEED_NAME}", NEW_CSV_PATH)


class _WorkflowNames:
    """The repo's workflow files, by their names without the ending."""

    def __init__(self, names: Iterable[str]) -> None:
        self._files: dict[str, list[str]] = defaultdict(list)
        self._spellings: dict[str, set[str]] = defaultdict(set)
        for name in names:
            stem = name.rpartition(".")[0]
            self._files[stem].append(name)
            self._spellings[stem.lower()].add(stem)

    def spelling(self, workflow: str) -> str:
        """Return the name in its file's letter case, which GitHub minds and spreadsheets do not."""
        spellings = self._spellings.get(workflow.lower(), ())
        return next(iter(spellings)) if len(spellings) == 1 else workflow

    def files(self, workflow: str) -> list[str]:
        return self._files.get(workflow, [])


def read_repo(repo: Repo, files: RepoFiles) -> LoadedCsv:
    """Read a repo's CSV. Bad content becomes Problems; only an outage of `files` raises."""
    paths = (repo.schedules,) if repo.schedules else SEED_PATHS
    for path in paths:
        try:
            if (content := files.read(path)) is not None:
                return read_csv(repo, path, as_text(content, MAX_CSV_BYTES), workflow_files(files))
        except Mistake as mistake:
            return LoadedCsv(file=path, problems=(mistake.at(path, repo.name),), complete=False)
    missing = Mistake(
        f"There is no {' or '.join(paths)}.",
        "Check the repo's `path` and `schedules` in fsc.toml, or take it out if it was rolled back.",
    )
    return LoadedCsv(file=paths[0], problems=(missing.at(paths[0], repo.name),), complete=False, exists=False)


def read_csv(repo: Repo, path: str, text: str, workflow_names: Iterable[str]) -> LoadedCsv:
    """Turn a CSV's text into schedules. Raises a Mistake if it is no table of schedules."""
    table, listing = read_schedules_table(text), _WorkflowNames(workflow_names)
    rows = list(read_rows(table))
    by_workflow: dict[str, list[CsvRow]] = defaultdict(list)
    for row in rows:
        if row.workflow:
            row.workflow = listing.spelling(row.workflow)
            by_workflow[row.workflow].append(row)
    schedules = [_schedule(repo, workflow, own, listing) for workflow, own in by_workflow.items()]

    def problems(row: CsvRow, severity: Severity) -> Iterable[Problem]:
        for mistake in row.errors if severity == "error" else row.warnings:
            yield replace(mistake.at(path, repo.name, row.workflow, severity), line=row.line)

    header = CsvRow(table.header.line, warnings=list(heading_warnings(table)))
    return LoadedCsv(
        file=path,
        schedules=tuple(schedule for schedule in schedules if schedule),
        problems=tuple(
            problem
            for row in (header, *rows)
            for problem in (*problems(row, "error"), *problems(row, "warning"))
        ),
        broken=frozenset(row.workflow for row in rows if row.workflow and row.errors),
        complete=all(row.workflow for row in rows),
    )


def _schedule(repo: Repo, workflow: str, rows: list[CsvRow], listing: _WorkflowNames) -> Schedule | None:
    """Join a workflow's rows. A row that contradicts an earlier one gains an error."""
    agreed: dict[str, Any] = {}
    for row in rows:
        if row.errors:
            continue
        own = {column: row.values[column] for column in Policy.__struct_fields__ if column in row.values}
        if row.ending:
            own["file"] = workflow + row.ending
        row.errors += [
            Mistake(
                f"An earlier row of {quoted(workflow)} has another {column}.",
                "A workflow has only one. Make the rows agree, or give it on one row only.",
            )
            for column, value in own.items()
            if agreed.get(column, value) != value
        ]
        if not row.errors:
            agreed |= own
    good = [row for row in rows if not row.errors]
    candidates = [agreed.pop("file")] if "file" in agreed else listing.files(workflow)
    if good and len(candidates) > 1:
        good[0].errors.append(
            Mistake(f"Both {' and '.join(map(quoted, candidates))} exist.", "Write the name with its ending.")
        )
        return None
    if not good:
        return None
    enabled = [row for row in good if row.values.get("enabled", True)]
    disabled = [row for row in good if not row.values.get("enabled", True)]
    return Schedule(
        repo=repo.name,
        workflow=workflow,
        triggers=tuple(_trigger(repo, workflow, row.values, listing) for row in enabled or good),
        disabled_triggers=tuple(_trigger(repo, workflow, row.values, listing) for row in disabled if enabled),
        file=candidates[0] if candidates else None,
        enabled=bool(enabled),
        policy=replace(repo.policy, **agreed),
        line=(enabled or good)[0].line,
    )


def _trigger(repo: Repo, workflow: str, values: dict[str, Any], listing: _WorkflowNames) -> Trigger:
    jitter = values.get("jitter") if CRON in values else None
    return Trigger(
        cron=values.get(CRON),
        timezone=values.get("timezone", "UTC"),
        offset=stable_offset(Key(repo.name, workflow), jitter) if jitter else timedelta(0),
        ref=values.get("ref", repo.ref),
        inputs=values.get("inputs", {}),
        dbt=values.get("dbt"),
    ).with_upstream(_upstream(repo, parts, listing) for parts in values.get("after", ()))


def _upstream(repo: Repo, parts: tuple[str, ...], listing: _WorkflowNames) -> Key:
    *named, workflow = parts
    # What is left out, the owner or both owner and repo, is this repo's.
    name = "/".join([*repo.name.split("/")[: 2 - len(named)], *named])
    if name.lower() == repo.name.lower():
        return Key(repo.name, listing.spelling(workflow))
    return Key(name, workflow)


_OWNER_AND_REPO = re.compile(
    r"(?:\w+://[^/]+|[^/:]{2,}:)(?:.*/)?([\w-][\w.-]*/[\w.-]+?)(?:\.git)?/?", re.ASCII
)


def is_checkout(folder: Path) -> bool:
    return any((folder / mark).exists() for mark in (WORKFLOWS_FOLDER, "dbt_project.yml", *SEED_PATHS))


def checkout_around(csv: Path) -> Path | None:
    """Return the folder with a seed's workflow files. A CSV that merely lies in some repo has none."""
    if csv.name != SEED_NAME and csv.parent.name not in ("data", "seeds"):
        return None
    for folder in csv.parents:
        if (folder / WORKFLOWS_FOLDER).is_dir():
            return folder
        if (folder / ".git").exists() or (folder / "fsc.toml").exists():
            break
    return None


def origin_name(root: Path) -> str | None:
    """Return owner/repo from the checkout's origin. The URL itself may hold a token, and goes no further."""
    if not (root / ".git").exists():
        return None
    url = git(root, "--git-dir=.git", "config", "--local", "--get", "remote.origin.url").strip()
    return match[1] if (match := _OWNER_AND_REPO.fullmatch(url)) else None
