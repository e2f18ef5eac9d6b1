"""Finds the dbt source that names a table, or declares one: dbt refuses a second declaration."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from fsc_orchestration.dbt.generate.model_sql import escape_jinja
from fsc_orchestration.dbt.generate.origin import Origin, Table


@dataclass(frozen=True)
class Source:
    names: tuple[str, str]
    declaration: dict[str, Any] | None
    """None when the project has one already."""


def source_for(origin: Origin, model: str, project: Path, own_file: Path) -> Source:
    table = origin.table
    declared = list(_declared_sources(project, own_file, mentioning=table.name))
    for source, entry in declared:
        if not origin.file and _is_same_table(source, entry, table):
            return Source((source["name"], entry["name"]), None)

    is_taken = any(
        (source["name"], entry["name"]) == (table.schema, table.name) for source, entry in declared
    )
    name = f"{table.schema}_{model}" if is_taken else table.schema
    entry = {"name": table.name}
    if origin.file:
        entry["config"] = {"meta": {"external_location": _file_reader(origin, origin.file)}}
    place = {"database": table.database} if table.database else {}
    return Source((name, table.name), {"name": name, **place, "schema": table.schema, "tables": [entry]})


def read_yaml(file: Path) -> dict[str, Any]:
    """Give nothing for a file that is missing or broken. dbt reports those itself."""
    try:
        content = yaml.safe_load(file.read_bytes())
    except (OSError, yaml.YAMLError):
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


def _file_reader(origin: Origin, file: str) -> str:
    path = origin.dialect.literal(glob.escape(file))
    # Or a folder named like key=value would become a column.
    call = f"read_json_objects({path}, format = 'unstructured', hive_partitioning = false)"
    # The text goes through Jinja, and then through str.format.
    return escape_jinja(call.replace("{", "{{").replace("}", "}}"))
