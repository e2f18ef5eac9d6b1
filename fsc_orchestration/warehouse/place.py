"""Where in the warehouse the export goes. Finding it needs no connection."""

import re
from pathlib import Path
from typing import NamedTuple

from fsc_orchestration.config import Config
from fsc_orchestration.errors import UserError

_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_$]{0,254}")


class Place(NamedTuple):
    database: str
    schema: str


def duckdb_file(config: Config) -> Path:
    return config.warehouse.path or config.home / "warehouse.duckdb"


def place_of(config: Config) -> Place:
    """Name the database as a dbt profile for it would."""
    if config.warehouse.kind == "duckdb":
        return Place(duckdb_file(config).stem, config.warehouse.schema)
    return Place(config.variable("SNOWFLAKE_DATABASE") or "analytics", config.warehouse.schema)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def plain_name(name: str, setting: str) -> str:
    """Refuse a name that dbt, which leaves Snowflake's names unquoted, could not read back."""
    if not _PLAIN_NAME.fullmatch(name):
        raise UserError(f'{setting} is "{name}". Use letters, digits and underscores, and no digit first.')
    return name
