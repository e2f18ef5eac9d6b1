"""The exported tables, and where in the warehouse they go. Every time in them is UTC, without a zone."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from fsc_orchestration.config import Config
from fsc_orchestration.errors import UserError

_UNQUOTED_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_$]{0,254}")


class Table(NamedTuple):
    name: str
    columns: Mapping[str, str]
    key: tuple[str, ...] = ()

    @property
    def definition(self) -> str:
        return ", ".join(f"{column} {kind}" for column, kind in self.columns.items())


# The fsc_views dbt package declares these as sources, column for column.
SLOTS = Table(
    "fsc_slots",
    {
        "repo": "varchar",
        "workflow": "varchar",
        "due_at": "datetime",
        "cause": "varchar",
        "state": "varchar",
        "is_open": "boolean",
        "reason": "varchar",
        "missed": "boolean",
        "sent_at": "datetime",
        "http_status": "bigint",
        "run_id": "bigint",
        "run_url": "varchar",
        "attempt": "bigint",
        "started_at": "datetime",
        "ended_at": "datetime",
        "conclusion": "varchar",
        "lag_seconds": "double",
        "duration_seconds": "double",
        "revision": "bigint",
    },
    # Not the ledger's row id, which a new ledger would give out again.
    key=("repo", "workflow", "due_at"),
)

SCHEDULES = Table(
    "fsc_schedules",
    {
        "repo": "varchar",
        "workflow": "varchar",
        "schedule": "varchar",
        "is_on": "boolean",
        "healthy": "boolean",
        "health": "varchar",
        "exported_at": "datetime",
    },
)

MODEL_RESULTS = Table(
    "fsc_model_results",
    {
        "repo": "varchar",
        "relation": "varchar",
        "status": "varchar",
        "seconds": "double",
        "finished_at": "datetime",
        "last_built_at": "datetime",
        "workflow": "varchar",
        "run_url": "varchar",
        "exported_at": "datetime",
    },
)

TABLES = (SLOTS, SCHEDULES, MODEL_RESULTS)


class Destination(NamedTuple):
    database: str
    schema: str


def duckdb_file(config: Config) -> Path:
    return config.warehouse.path or config.home / "warehouse.duckdb"


def export_destination(config: Config) -> Destination:
    """Return the database, by the name that dbt knows it by, and the schema. Needs no connection."""
    if config.warehouse.kind == "duckdb":
        return Destination(duckdb_file(config).stem, config.warehouse.schema)
    return Destination(config.variable("SNOWFLAKE_DATABASE") or "analytics", config.warehouse.schema)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def check_identifier(name: str, setting: str) -> str:
    """Refuse a name that dbt, which leaves Snowflake's names unquoted, could not read back."""
    if not _UNQUOTED_IDENTIFIER.fullmatch(name):
        raise UserError(f'{setting} is "{name}". Use letters, digits and underscores, and no digit first.')
    return name
