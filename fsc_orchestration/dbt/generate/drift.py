"""How the JSON differs from the model that was generated for it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from fsc_orchestration.dbt.generate.columns import Column, KeyPath, fits_decimal
from fsc_orchestration.dbt.generate.dialects import DIALECTS, Dialect
from fsc_orchestration.dbt.generate.model_yaml import RecordedColumn


@dataclass(frozen=True)
class Change:
    change: Literal["added", "removed", "retyped"]
    column: str
    path: KeyPath
    was: str | None
    now: str | None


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
