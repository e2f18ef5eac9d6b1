"""Writes a model's two files, or lists how the JSON has changed since they were written."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fsc_orchestration.errors import UserError
from fsc_orchestration.model_generator.dialects import (
    DIALECTS,
    DUCKDB,
    Dialect,
    DialectName,
    JsonInput,
    Table,
    parse_table,
)
from fsc_orchestration.model_generator.infer import (
    EXTRACT_TIMESTAMP,
    Column,
    KeyPath,
    collect_stats,
    fits_decimal,
    infer_columns,
    name_columns,
    snake_case,
)
from fsc_orchestration.model_generator.read_file import holds_list, is_gzipped, read_file
from fsc_orchestration.model_generator.render import (
    RecordedColumn,
    find_or_declare_source,
    model_folders,
    reads_a_list,
    recorded_columns,
    render_model,
    render_yaml,
)


@dataclass(frozen=True)
class Request:
    project: Path
    file: Path | None = None
    table: str | None = None
    column: str | None = None
    name: str | None = None
    folder: Path | None = None
    dialect: DialectName | None = None
    target: str | None = None
    rows: int | None = None
    depth: int = 10

    @property
    def source_table(self) -> Table:
        if self.table:
            return parse_table(self.table)
        if not self.file:
            raise UserError("Name a JSON file, or a table with --table.")
        unzipped = self.file.with_suffix("") if is_gzipped(self.file) else self.file
        return Table(None, "raw", snake_case(unzipped.stem))

    @property
    def model(self) -> str:
        if self.name and not self.name.isidentifier():
            raise UserError(f'"{self.name}" is not a model name. Use letters, digits and underscores.')
        return self.name or f"stg_{snake_case(self.source_table.name.lower())}"

    def model_file(self, ending: str) -> Path:
        return (self.folder or model_folders(self.project)[0] / "staging") / f"{self.model}{ending}"


@dataclass(frozen=True)
class Written:
    sql: Path
    yaml: Path
    columns: dict[str, str]
    """Each name taken from the JSON, and its type."""


@dataclass(frozen=True)
class Change:
    change: Literal["added", "removed", "retyped"]
    column: str
    path: KeyPath
    was: str | None
    now: str | None


def write_model(request: Request, *, overwrite: bool = False) -> Written:
    sql_file, yaml_file = request.model_file(".sql"), request.model_file(".yml")
    for file in (sql_file, yaml_file):
        if file.exists() and not overwrite:
            raise UserError(f"{file} exists. Compare with --check, or replace it with --force.")
    json_input, columns, names = _infer(request, recorded_columns(yaml_file, request.model))
    source = find_or_declare_source(json_input, request.model, request.project, yaml_file)
    texts = {
        sql_file: render_model(json_input, source.names, columns, names),
        yaml_file: render_yaml(request.model, json_input, source, columns, names),
    }
    try:
        sql_file.parent.mkdir(parents=True, exist_ok=True)
        for file, text in texts.items():
            file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UserError(f"{error.filename}: {error.strerror}. Choose another folder with --out.") from None
    return Written(
        sql_file, yaml_file, {names[each.path]: json_input.dialect.data_type(each) for each in columns}
    )


def check_model(request: Request) -> list[Change]:
    yaml_file = request.model_file(".yml")
    if not (recorded := recorded_columns(yaml_file, request.model)):
        raise UserError(
            f"{yaml_file} is missing, or records no columns of {request.model}. "
            "Give the --name and --out that generated it."
        )
    json_input, columns, names = _infer(request, recorded)
    if json_input.file and reads_a_list(yaml_file) not in (None, json_input.file_is_list):
        form = "now a list" if json_input.file_is_list else "no longer a list"
        raise UserError(
            f"{request.file} is {form}, so the model misreads it. Generate it again with --force."
        )
    return _find_changes(recorded, columns, names, json_input.dialect)


def _infer(
    request: Request, recorded: dict[KeyPath, RecordedColumn]
) -> tuple[JsonInput, list[Column], dict[KeyPath, str]]:
    if request.file:
        json_input = _file_input(request, request.file)
        stats = collect_stats(read_file(request.file, request.rows), request.depth)
    else:
        from fsc_orchestration.model_generator.read_table import read_table

        reading = read_table(
            request.project, request.target, request.source_table, request.column, request.rows
        )
        with reading as (json_input, batches):
            if request.dialect not in (None, json_input.dialect.name):
                raise UserError(
                    f"The table is in {json_input.dialect.name}. Drop --dialect, or change --target."
                )
            stats = collect_stats(batches, request.depth)
    if not (columns := infer_columns(stats)):
        raise UserError(
            f"{request.file or json_input.table}: no row has a key, so there is nothing to select."
        )
    earlier = {path: column.name for path, column in recorded.items()}
    if json_input.extract_timestamp:
        earlier = {path: name for path, name in earlier.items() if name != EXTRACT_TIMESTAMP}
        earlier[()] = EXTRACT_TIMESTAMP
    return json_input, columns, name_columns((column.path for column in columns), earlier)


def _file_input(request: Request, file: Path) -> JsonInput:
    dialect = DIALECTS[request.dialect or DialectName.DUCKDB]
    if dialect is not DUCKDB or request.table:
        return JsonInput(dialect, request.source_table, dialect.fold_case(request.column or "record"))
    path, project = file.parent.resolve() / file.name, request.project.resolve()
    path = path.relative_to(project) if path.is_relative_to(project) else path
    return JsonInput(
        dialect, request.source_table, "json", file=path.as_posix(), file_is_list=holds_list(file)
    )


def _find_changes(
    recorded: Mapping[KeyPath, RecordedColumn],
    columns: Sequence[Column],
    names: Mapping[KeyPath, str],
    dialect: Dialect,
) -> list[Change]:
    found = []
    for column in columns:
        name, now = names[column.path], dialect.data_type(column)
        if not (before := recorded.get(column.path)):
            found.append(Change("added", name, column.path, None, now))
        elif not _still_fits(before.data_type, column):
            found.append(Change("retyped", name, column.path, before.data_type, now))
    present = {column.path for column in columns}
    gone = {path: before for path, before in recorded.items() if path not in present}
    return found + [Change("removed", was.name, path, was.data_type, None) for path, was in gone.items()]


def _still_fits(data_type: str, column: Column) -> bool:
    """Return whether a column of `data_type` can hold the values now seen, unchanged."""
    if decimal := re.fullmatch(r"decimal\(38, *(\d+)\)", data_type):
        return fits_decimal(column.stats, int(decimal[1]))
    if not column.stats.types or data_type.startswith(("varchar", "json", "variant")):
        return True
    return any(dialect.data_type(column) == data_type for dialect in DIALECTS.values())
