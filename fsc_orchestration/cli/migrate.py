"""`fsc migrate`: from GitHub's cron and Snowflake tasks into the CSV."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from fsc_orchestration.cli.output import JsonFlag, plain, print_json, print_problems, print_table
from fsc_orchestration.errors import UserError
from fsc_orchestration.migrate.dbt_edit import ViewsPackage
from fsc_orchestration.migrate.model import UNKNOWN_OWNER, Migration, Urgency
from fsc_orchestration.migrate.plan import plan_migration
from fsc_orchestration.migrate.snowflake_tasks import SUSPEND_FILE
from fsc_orchestration.text import count_of
from fsc_orchestration.times import utc_now

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_HEADINGS = {
    Urgency.FAILED: "Could not be migrated",
    Urgency.ACT: "Needs you before the cut-over",
    Urgency.LEFT_ALONE: "Left alone, and running as before",
    Urgency.NOTE: "Good to know",
}


def migrate(
    folder: Annotated[Path, typer.Argument(help="A repo's checkout, or a folder of checkouts.")],
    write: Annotated[bool, typer.Option("--write", help="Apply the changes.")] = False,
    tasks: Annotated[
        Path | None, typer.Option("--tasks", metavar="FILE", help="A CSV export of Snowflake's SHOW TASKS.")
    ] = None,
    owner: Annotated[
        str | None, typer.Option("--owner", help="The owner on GitHub of checkouts that have no origin.")
    ] = None,
    views: Annotated[
        str | None,
        typer.Option(
            metavar="URL#REVISION", help="Also move the gha_task views to the fsc_views package there."
        ),
    ] = None,
    diff: Annotated[
        bool | None,
        typer.Option("--diff/--no-diff", help="Show the diff.", show_default="only without --write"),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Move GitHub crons and Snowflake tasks into the CSV. Without --write it only shows what it would do."""
    if owner is not None and not re.fullmatch(r"[\w-]+", owner, re.ASCII):
        raise UserError("--owner is a user or an organisation on GitHub, such as acme.")
    package = None if views is None else ViewsPackage.parse(views)
    migration = plan_migration(folder, export=tasks, owner=owner, now=utc_now(), views=package)
    if write:
        migration.write()
    rows = _rows(migration)
    if as_json:
        changes = [{"file": change.file, "diff": change.diff()} for change in migration.changes]
        print_json({"written": write, "repos": rows, "changes": changes, "problems": migration.problems})
    else:
        if migration.changes or migration.remarks:
            _print_report(migration, rows)
        for change in migration.changes if (not write if diff is None else diff) else ():
            for line in change.diff().split("\n"):
                typer.secho(plain(line.rstrip("\r")), fg=_COLOURS.get(line[:1]))
        typer.echo(_summary(migration, write))
    if any(problem.severity == "error" for problem in migration.problems):
        raise typer.Exit(1)


class _Row(NamedTuple):
    repo: str
    moved: int
    left_on_cron: int
    left_as_tasks: int
    needs_you: int


def _rows(migration: Migration) -> list[dict[str, str | int]]:
    urgent = Counter(own.repo for urgency, own in set(migration.remarks) if urgency <= Urgency.ACT)
    rows = [
        _Row(
            repo.removeprefix(f"{UNKNOWN_OWNER}/"),
            len(tally.moved),
            tally.left_on_cron,
            tally.left_as_tasks,
            urgent[repo],
        )
        for repo in {*migration.tallies, *urgent} - {""}
        for tally in [migration.tallies[repo]]
    ]
    rows.sort(key=lambda row: (-row.needs_you, -row.left_on_cron - row.left_as_tasks, row.repo))
    return [row._asdict() for row in rows]


def _print_report(migration: Migration, rows: list[dict[str, str | int]]) -> None:
    columns = [own for own in _Row._fields if own != "left_as_tasks" or any(row[own] for row in rows)]
    if rows:
        headings = [column.replace("_", " ").upper() for column in columns]
        print_table(headings, ([str(row[column]) for column in columns] for row in rows))
        typer.echo()
    for urgency, heading in _HEADINGS.items():
        if problems := [own for level, own in dict.fromkeys(migration.remarks) if level is urgency]:
            typer.secho(f"{heading} ({len(problems):,})", bold=True)
            print_problems(problems, most_places=2 if urgency is Urgency.NOTE else 50)
            typer.echo()


def _summary(migration: Migration, written: bool) -> str:
    if not migration.changes:
        return "Nothing to change."
    files = count_of(len(migration.changes), "file")
    moved = f"{count_of(migration.crons_moved, 'GitHub cron')} and {count_of(migration.tasks_moved, 'task')}"
    if not written:
        return f"This would move {moved}, and change {files}. Add --write to apply it."
    has_sql = any(change.file.name == SUSPEND_FILE for change in migration.changes)
    sql = f", and review {SUSPEND_FILE}" if has_sql else ""
    return f"Moved {moved}, and changed {files}. Next, run `fsc check`{sql}."
