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
    Origin,
    Table,
    parse_table,
)
from fsc_orchestration.model_generator.infer import (
    EXTRACT_TIMESTAMP,
    Column,
    KeyPath,
    columns_of,
    fits_decimal,
    name_columns,
    shape_of,
    snake_case,
)
from fsc_orchestration.model_generator.read_file import is_gzipped, read_file
from fsc_orchestration.model_generator.render import (
    RecordedColumn,
    model_folders,
    recorded_columns,
    render_model,
    render_yaml,
    source_for,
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
            raise UserError("Name a JSON Lines file, or a table with --table.")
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
    origin, columns, names = _infer(request, recorded_columns(yaml_file, request.model))
    source = source_for(origin, request.model, request.project, yaml_file)
    texts = {
        sql_file: render_model(origin, source.names, columns, names),
        yaml_file: render_yaml(request.model, origin, source, columns, names),
    }
    try:
        sql_file.parent.mkdir(parents=True, exist_ok=True)
        for file, text in texts.items():
            file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UserError(f"{error.filename}: {error.strerror}. Choose another folder with --out.") from None
    return Written(
        sql_file, yaml_file, {names[each.path]: origin.dialect.data_type(each) for each in columns}
    )


def check_model(request: Request) -> list[Change]:
    yaml_file = request.model_file(".yml")
    if not (recorded := recorded_columns(yaml_file, request.model)):
        raise UserError(
            f"{yaml_file} is missing, or records no columns of {request.model}. "
            "Give the --name and --out that generated it."
        )
    origin, columns, names = _infer(request, recorded)
    return changes(recorded, columns, names, origin.dialect)


def _infer(
    request: Request, recorded: dict[KeyPath, RecordedColumn]
) -> tuple[Origin, list[Column], dict[KeyPath, str]]:
    if request.file:
        origin = _file_origin(request, request.file)
        shape = shape_of(read_file(request.file, request.rows), request.depth)
    else:
        from fsc_orchestration.model_generator.read_table import read_table

        reading = read_table(
            request.project, request.target, request.source_table, request.column, request.rows
        )
        with reading as (origin, batches):
            if request.dialect not in (None, origin.dialect.name):
                raise UserError(f"The table is in {origin.dialect.name}. Drop --dialect, or change --target.")
            shape = shape_of(batches, request.depth)
    if not (columns := columns_of(shape)):
        raise UserError(f"{request.file or origin.table}: no row has a key, so there is nothing to select.")
    earlier = {path: column.name for path, column in recorded.items()}
    if origin.extract_timestamp:
        earlier = {path: name for path, name in earlier.items() if name != EXTRACT_TIMESTAMP}
        earlier[()] = EXTRACT_TIMESTAMP
    return origin, columns, name_columns((column.path for column in columns), earlier)


def _file_origin(request: Request, file: Path) -> Origin:
    dialect = DIALECTS[request.dialect or DialectName.DUCKDB]
    if dialect is not DUCKDB or request.table:
        return Origin(dialect, request.source_table, dialect.fold_case(request.column or "record"))
    path, project = file.parent.resolve() / file.name, request.project.resolve()
    path = path.relative_to(project) if path.is_relative_to(project) else path
    return Origin(dialect, request.source_table, "json", file=path.as_posix())


def changes(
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
        elif not _still_holds(before.data_type, column):
            found.append(Change("retyped", name, column.path, before.data_type, now))
    present = {column.path for column in columns}
    gone = {path: before for path, before in recorded.items() if path not in present}
    return found + [Change("removed", was.name, path, was.data_type, None) for path, was in gone.items()]


def _still_holds(data_type: str, column: Column) -> bool:
    """Narrower values than before are no change: the column keeps them as they are."""
    if decimal := re.fullmatch(r"decimal\(38, *(\d+)\)", data_type):
        return fits_decimal(column.shape, int(decimal[1]))
    if not column.shape.types or data_type.startswith(("varchar", "json", "variant")):
        return True
    return any(dialect.data_type(column) == data_type for dialect in DIALECTS.values())
