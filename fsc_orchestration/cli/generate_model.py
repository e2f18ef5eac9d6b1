"""`fsc generate-model`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fsc_orchestration.cli.output import JsonFlag, print_json, print_table
from fsc_orchestration.model_generator.dialects import DialectName
from fsc_orchestration.model_generator.generate import Change, Request, check_model, write_model


def generate_model(
    file: Annotated[
        Path | None, Argument(help="A JSON or JSON Lines file. Without it, --table is read.")
    ] = None,
    table: Annotated[str | None, Option(help="schema.table or database.schema.table.")] = None,
    column: Annotated[str | None, Option(help="The table's JSON column.")] = None,
    name: Annotated[str | None, Option(help="The model's name.", show_default="stg_<table>")] = None,
    out: Annotated[Path | None, Option(help="The folder to write to.", show_default="models/staging")] = None,
    dialect: Annotated[
        DialectName | None, Option(help="The SQL to write for a file.", show_default="duckdb")
    ] = None,
    project_dir: Annotated[Path, Option(help="The dbt project, whose profile reaches --table.")] = Path(),
    target: Annotated[str | None, Option(help="The profile's target.")] = None,
    rows: Annotated[
        int | None, Option(min=1, max=10**12, help="Read only this many rows.", show_default="all")
    ] = None,
    depth: Annotated[
        int, Option(min=1, max=100, help="Levels to flatten; deeper ones stay JSON.")
    ] = Request.depth,
    check: Annotated[bool, Option("--check", help="Write nothing; exit 1 if the columns changed.")] = False,
    force: Annotated[bool, Option("--force", help="Replace the model's files.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a dbt staging model and its YAML from JSON in a file or a table."""
    request = Request(project_dir, file, table, column, name, out, dialect, target, rows, depth)
    if check:
        changes = check_model(request)
        _print_changes(request.model, changes, as_json=as_json)
        raise typer.Exit(1 if changes else 0)
    written = write_model(request, overwrite=force)
    if as_json:
        print_json(written)
    else:
        print_table(["column", "type"], written.columns.items())
        typer.echo(f"\nWrote {written.sql} and {written.yaml}.")


def _print_changes(model: str, changes: list[Change], *, as_json: bool) -> None:
    if as_json:
        print_json(changes)
    elif changes:
        rows = [
            (each.change, each.column, ".".join(each.path), each.was or "", each.now or "")
            for each in changes
        ]
        print_table(["change", "column", "key", "was", "now"], rows)
    else:
        typer.echo(f"{model} matches the JSON.")
