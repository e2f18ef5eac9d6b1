"""The exported tables. Their types mean the same to DuckDB and Snowflake, and every time is plain UTC."""

from collections.abc import Mapping
from typing import NamedTuple


class Table(NamedTuple):
    name: str
    columns: Mapping[str, str]
    key: tuple[str, ...] = ()

    @property
    def definition(self) -> str:
        return ", ".join(f"{column} {kind}" for column, kind in self.columns.items())


# The bundled dbt project declares these as sources, column for column.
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
