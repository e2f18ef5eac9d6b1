"""`fsc migrate`: from GitHub's cron and Snowflake tasks into the CSV."""

import re
from pathlib import Path
from typing import Annotated

import typer

from fsc_orchestration.cli.output import JsonFlag, plain, print_json
from fsc_orchestration.cli.problems import print_problems
from fsc_orchestration.errors import UserError
from fsc_orchestration.migrate.model import Migration
from fsc_orchestration.migrate.plan import plan_migration
from fsc_orchestration.migrate.snowflake_tasks import SUSPEND_FILE
from fsc_orchestration.text import count_of
from fsc_orchestration.times import utc_now

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def migrate(
    folder: Annotated[Path, typer.Argument(help="A repo's checkout, or a folder of checkouts.")],
    write: Annotated[bool, typer.Option("--write", help="Apply the changes.")] = False,
    tasks: Annotated[
        Path | None, typer.Option("--tasks", metavar="FILE", help="A CSV export of Snowflake's SHOW TASKS.")
    ] = None,
    owner: Annotated[
        str | None, typer.Option("--owner", help="The owner on GitHub of checkouts that have no origin.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Move GitHub crons and Snowflake tasks into the CSV. Without --write it only shows the diff."""
    if owner is not None and not re.fullmatch(r"[\w-]+", owner, re.ASCII):
        raise UserError("--owner is a user or an organisation on GitHub, such as acme.")
    migration = plan_migration(folder, export=tasks, owner=owner, now=utc_now())
    for change in migration.changes if write else ():
        change.write()
    if as_json:
        changes = [{"file": change.file, "diff": change.diff()} for change in migration.changes]
        print_json({"written": write, "changes": changes, "problems": migration.problems})
    else:
        for change in migration.changes:
            for line in change.diff().removesuffix("\n").split("\n"):
                typer.secho(plain(line.rstrip("\r")), fg=_COLOURS.get(line[:1]))
        print_problems(migration.problems)
        typer.echo(_summary(migration, write))
    if any(problem.severity == "error" for problem in migration.problems):
        raise typer.Exit(1)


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
