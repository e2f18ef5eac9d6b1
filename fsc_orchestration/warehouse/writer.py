"""The SQL that fills the exported tables, on either warehouse."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fsc_orchestration.warehouse.tables import Table


@dataclass(frozen=True)
class Writer:
    schema: str
    """Quoted, with its database."""
    execute: Callable[[str], list[Any]]
    """Run one statement and give its rows."""
    stage: Callable[[Table, pd.DataFrame], str]
    """Load a frame into a temporary table, and return that table's name."""

    def create(self, *tables: Table) -> None:
        self.execute(f"create schema if not exists {self.schema}")
        for table in tables:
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

    def _name(self, table: Table) -> str:
        return f"{self.schema}.{table.name}"
