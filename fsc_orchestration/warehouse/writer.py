"""The SQL that fills the exported tables, on either warehouse."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fsc_orchestration.warehouse.tables import Table, quoted


@dataclass(frozen=True)
class Writer:
    database: str
    schema: str
    """Both as the warehouse stores them, without quotes."""
    execute: Callable[[str], list[Any]]
    """Run one statement and give its rows."""
    stage: Callable[[Table, pd.DataFrame], str]
    """Load a frame into a temporary table, and return that table's name."""

    def create_missing(self, tables: Iterable[Table]) -> None:
        """Look before creating: on Snowflake, `if not exists` needs the privilege to create all the same."""
        if not self._list("schema_name", "schemata", "catalog_name", "schema_name"):
            self.execute(f"create schema if not exists {self._schema}")
        existing = self._list("table_name", "tables", "table_catalog", "table_schema")
        for table in tables:
            if table.name not in existing:
                self.execute(f"create table if not exists {self._name(table)} ({table.definition})")

    def max_value(self, table: Table, column: str) -> int:
        return int(self.execute(f"select max({column}) from {self._name(table)}")[0][0] or 0)

    def merge(self, table: Table, frame: pd.DataFrame) -> None:
        same = " and ".join(f"stored.{column} = staged.{column}" for column in table.key)
        changes = ", ".join(
            f"{column} = staged.{column}" for column in table.columns if column not in table.key
        )
        values = ", ".join(f"staged.{column}" for column in table.columns)
        self.execute(
            f"merge into {self._name(table)} as stored using {self.stage(table, frame)} as staged on {same}"
            f" when matched then update set {changes}"
            f" when not matched then insert ({', '.join(table.columns)}) values ({values})"
        )

    def replace(self, table: Table, frame: pd.DataFrame) -> None:
        """Swap the rows in one step. The table itself stays, and so do its grants."""
        # Staged first: on Snowflake, staging would commit an open transaction.
        staged, columns = self.stage(table, frame), ", ".join(table.columns)
        with self._transaction():
            self.execute(f"delete from {self._name(table)}")
            self.execute(f"insert into {self._name(table)} ({columns}) select {columns} from {staged}")

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self.execute("begin")
        try:
            yield
        except BaseException:
            with suppress(Exception):  # The first error is the one to tell.
                self.execute("rollback")
            raise
        self.execute("commit")

    def _list(self, column: str, view: str, database_column: str, schema_column: str) -> set[str]:
        """Return, in lower case, the names that a view of information_schema has for our schema."""
        rows = self.execute(
            f"select lower({column}) from information_schema.{view}"
            f" where {database_column} = {_literal(self.database)}"
            f" and lower({schema_column}) = lower({_literal(self.schema)})"
        )
        return {name for (name,) in rows}

    @property
    def _schema(self) -> str:
        return f"{quoted(self.database)}.{quoted(self.schema)}"

    def _name(self, table: Table) -> str:
        return f"{self._schema}.{table.name}"


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
