"""The model's YAML, which is also the record that --check compares with."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from fsc_orchestration.dbt.generate.columns import EXTRACT_TIMESTAMP, Column, KeyPath
from fsc_orchestration.dbt.generate.origin import Origin
from fsc_orchestration.dbt.generate.sources import Source, named_entries, read_yaml
from fsc_orchestration.errors import UserError


@dataclass(frozen=True)
class RecordedColumn:
    name: str
    data_type: str


def render_yaml(
    model: str, origin: Origin, source: Source, columns: Sequence[Column], names: Mapping[KeyPath, str]
) -> str:
    entries: list[dict[str, Any]] = [
        {
            "name": names[column.path],
            "data_type": origin.dialect.data_type(column),
            # As JSON with its braces escaped, because dbt renders this text with Jinja.
            "config": {"meta": {"json_path": json.dumps(column.path).replace("{", "\\u007b")}},
        }
        for column in columns
    ]
    if origin.extract_timestamp:
        entries.append({"name": EXTRACT_TIMESTAMP})
    description = f"The JSON of {'.'.join(source.names)}, flattened into typed columns."
    content = {"sources": [source.declaration]} if source.declaration else {}
    content["models"] = [{"name": model, "description": description, "columns": entries}]
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=4096)


def recorded_columns(file: Path, model: str) -> dict[KeyPath, RecordedColumn]:
    """Give the columns that came from the JSON. Those that people added have no json_path."""
    recorded = {}
    for entry in named_entries(read_yaml(file), "models"):
        for column in named_entries(entry, "columns") if entry["name"] == model else []:
            try:
                if path := ((column.get("config") or {}).get("meta") or {}).get("json_path"):
                    found = RecordedColumn(str(column["name"]), str(column.get("data_type", "")))
                    recorded[tuple(json.loads(path))] = found
            except (AttributeError, TypeError, ValueError):
                raise UserError(
                    f"""{file}: {column["name"]} has a broken json_path. Write it like '["user", "id"]'."""
                ) from None
    return recorded
