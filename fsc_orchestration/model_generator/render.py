"""Renders a staging model's SQL and YAML, and reads the YAML that a project already has."""

import glob
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from fsc_orchestration.errors import UserError
from fsc_orchestration.model_generator.dialects import (
    DUCKDB,
    REDSHIFT,
    SNOWFLAKE,
    Dialect,
    JsonInput,
    Table,
    quoted,
)
from fsc_orchestration.model_generator.infer import EXTRACT_TIMESTAMP, Column, KeyPath

_LIST_FORMAT = "format = 'array'"
_MARK = "~fsc-number~"
# Strings are matched only to step over the digits inside them.
_STRING_OR_NUMBER = r'("([^"\\]|\\.)*")|(-?[0-9][0-9.eE+-]*)'
_LOST_FROM_TIMES = {
    "date": ":",
    "timestamp": "[.][0-9]{7}|:[0-9.]+ ?[A-Z+-]",
    "timestamptz": "[.][0-9]{7}|[T ][0-9:.]+$",
}


def render_model(
    json_input: JsonInput, source: tuple[str, str], columns: Sequence[Column], names: Mapping[KeyPath, str]
) -> str:
    dialect, raw = json_input.dialect, quoted(json_input.column)
    # A VARIANT has had its numbers parsed already, for better or worse.
    is_variant = dialect is SNOWFLAKE and json_input.is_parsed
    can_mark = dialect.replace_all is not None and not is_variant
    marked = {column.path for column in columns if can_mark and column.needs_exact_numbers}

    text = json_input.as_text(raw)
    if dialect is DUCKDB and not (json_input.is_parsed or json_input.file):
        # A blank cell holds no record, and DuckDB's parser would fail on it.
        text = rf"nullif(regexp_replace({text}, '^\s+', ''), '')"

    inputs = [f"{raw if is_variant else dialect.parse.format(text)} as _record"]
    if marked:
        inputs.append(
            "-- Numbers become marked strings, because the JSON parser would round the long ones.\n"
            f"        {dialect.parse.format(_mark_numbers(dialect, text))} as _exact"
        )
    outputs = [
        (_value(dialect, column, is_marked=column.path in marked), names[column.path]) for column in columns
    ]
    if json_input.extract_timestamp:
        inputs.append(f"{quoted(json_input.extract_timestamp)} as {EXTRACT_TIMESTAMP}")
        outputs.append((f"raw_rows.{EXTRACT_TIMESTAMP}", EXTRACT_TIMESTAMP))

    # Every name is quoted, in the case that makes quotes needless later, so that `order` is a name too.
    selected = [f"{value} as {quoted(dialect.fold_case(name))}" for value, name in outputs]
    # A view would look for the file in the working folder of whoever queries it.
    lines = ["{{ config(materialized='table') }}", ""] if json_input.file else []
    lines += [
        "with raw_rows as (",
        "    select",
        ",\n".join(f"        {escape_jinja(line)}" for line in inputs),
        f"    from {{{{ source({source[0]!r}, {source[1]!r}) }}}}",
        ")",
        "",
        "select",
        ",\n".join(f"    {escape_jinja(line)}" for line in selected),
        "from raw_rows",
        "",
    ]
    return "\n".join(lines)


def escape_jinja(text: str) -> str:
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", text)


def _value(dialect: Dialect, column: Column, *, is_marked: bool) -> str:
    record = "raw_rows._exact" if is_marked else "raw_rows._record"
    if column.kind == "json":
        text = dialect.json_at(record, column.path)
        if is_marked:
            text = _replace_all(dialect, text, f'"{_MARK}([^"]+)"', r"\1")
        return dialect.parse.format(f"nullif({text}, 'null')")
    text = dialect.text_at(record, column.path)
    if is_marked:
        text = f"replace({text}, '{_MARK}', '')"
    if column.kind == "text":
        return text
    if dialect is REDSHIFT:
        # It may give '' for a missing key, and cannot cast text to boolean.
        text = f"nullif({text}, '')"
        if column.kind == "boolean":
            return f"({text} = 'true')"
    if column.kind != "boolean":
        text = f"regexp_replace({text}, '.*({_lost_in_a_cast(column)}).*', 'outgrew its type')"
    return f"cast({text} as {dialect.data_type(column)})"


def _lost_in_a_cast(column: Column) -> str:
    """Return a regex for values that the column's cast would silently round or cut."""
    if column.kind in _LOST_FROM_TIMES:
        return _LOST_FROM_TIMES[column.kind]
    return f"[.][0-9]{{{column.scale},}}[1-9]0*$" + ("" if column.stats.has_exponents else "|[eE]-")


def _mark_numbers(dialect: Dialect, text: str) -> str:
    # The replacement also leaves an empty mark after each string, which is then taken out.
    every_match = _replace_all(dialect, text, _STRING_OR_NUMBER, rf'\1"{_MARK}\3"')
    return f"replace({every_match}, '\"{_MARK}\"', '')"


def _replace_all(dialect: Dialect, text: str, pattern: str, replacement: str) -> str:
    assert dialect.replace_all
    return dialect.replace_all.format(text, pattern, replacement)


@dataclass(frozen=True)
class Source:
    names: tuple[str, str]
    declaration: dict[str, Any] | None
    """None when the project has one already."""


def find_or_declare_source(json_input: JsonInput, model: str, project: Path, own_file: Path) -> Source:
    table = json_input.table
    declared = list(_declared_sources(project, own_file, mentioning=table.name))
    for source, entry in declared:
        if not json_input.file and _is_same_table(source, entry, table):
            return Source((source["name"], entry["name"]), None)

    is_taken = any(
        (source["name"], entry["name"]) == (table.schema, table.name) for source, entry in declared
    )
    name = f"{table.schema}_{model}" if is_taken else table.schema
    entry = {"name": table.name}
    if json_input.file:
        entry["config"] = {"meta": {"external_location": _file_reader(json_input, json_input.file)}}
    place = {"database": table.database} if table.database else {}
    return Source((name, table.name), {"name": name, **place, "schema": table.schema, "tables": [entry]})


def read_yaml(file: Path) -> dict[str, Any]:
    """Return the file's mapping, or {} if it is missing or broken. dbt reports those itself."""
    try:
        content = yaml.safe_load(file.read_bytes())
    except OSError, yaml.YAMLError:
        return {}
    return content if isinstance(content, dict) else {}


def named_entries(parent: dict[str, Any], key: str) -> list[dict[str, Any]]:
    entries = parent.get(key)
    listed = entries if isinstance(entries, list) else []
    return [entry for entry in listed if isinstance(entry, dict) and "name" in entry]


def model_folders(project: Path) -> list[Path]:
    return [
        project / folder for folder in read_yaml(project / "dbt_project.yml").get("model-paths") or ["models"]
    ]


def _declared_sources(
    project: Path, own_file: Path, mentioning: str
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    for folder in model_folders(project):
        for file in sorted(folder.rglob("*.y*ml")):
            text = file.read_bytes().lower()
            if (
                b"sources" in text
                and mentioning.encode().lower() in text
                and file.resolve() != own_file.resolve()
            ):
                for source in named_entries(read_yaml(file), "sources"):
                    yield from ((source, entry) for entry in named_entries(source, "tables"))


def _is_same_table(source: dict[str, Any], entry: dict[str, Any], table: Table) -> bool:
    found = (
        source.get("database"),
        source.get("schema", source["name"]),
        entry.get("identifier", entry["name"]),
    )
    wanted = (table.database, table.schema, table.name)
    return all(str(one).lower() == str(other).lower() for one, other in zip(found, wanted, strict=True))


def _file_reader(json_input: JsonInput, file: str) -> str:
    path = json_input.dialect.literal(glob.escape(file))
    layout = _LIST_FORMAT if json_input.file_is_list else "format = 'unstructured'"
    # Or a folder named like key=value would become a column.
    call = f"read_json_objects({path}, {layout}, hive_partitioning = false)"
    # The text goes through Jinja, and then through str.format.
    return escape_jinja(call.replace("{", "{{").replace("}", "}}"))


@dataclass(frozen=True)
class RecordedColumn:
    name: str
    data_type: str


def render_yaml(
    model: str, json_input: JsonInput, source: Source, columns: Sequence[Column], names: Mapping[KeyPath, str]
) -> str:
    entries: list[dict[str, Any]] = [
        {
            "name": names[column.path],
            "data_type": json_input.dialect.data_type(column),
            # As JSON with its braces escaped, because dbt renders this text with Jinja.
            "config": {"meta": {"json_path": json.dumps(column.path).replace("{", "\\u007b")}},
        }
        for column in columns
    ]
    if json_input.extract_timestamp:
        entries.append({"name": EXTRACT_TIMESTAMP})
    description = f"The JSON of {'.'.join(source.names)}, flattened into typed columns."
    content = {"sources": [source.declaration]} if source.declaration else {}
    content["models"] = [{"name": model, "description": description, "columns": entries}]
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=4096)


def recorded_columns(file: Path, model: str) -> dict[KeyPath, RecordedColumn]:
    """Read the generated columns back from the model's YAML. Columns that people added are left out."""
    recorded = {}
    for entry in named_entries(read_yaml(file), "models"):
        for column in named_entries(entry, "columns") if entry["name"] == model else []:
            try:
                if path := ((column.get("config") or {}).get("meta") or {}).get("json_path"):
                    found = RecordedColumn(str(column["name"]), str(column.get("data_type", "")))
                    recorded[tuple(json.loads(path))] = found
            except AttributeError, TypeError, ValueError:
                raise UserError(
                    f"""{file}: {column["name"]} has a broken json_path. Write it like '["user", "id"]'."""
                ) from None
    return recorded


def reads_a_list(yaml_file: Path) -> bool | None:
    """Return whether the source in a model's YAML reads its file as a list, or None if it reads no file."""
    text = yaml_file.read_text(encoding="utf-8")
    return _LIST_FORMAT in text if "read_json_objects(" in text else None
