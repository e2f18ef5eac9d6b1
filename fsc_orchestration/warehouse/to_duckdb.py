"""Writing to a DuckDB file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
import pandas as pd

from fsc_orchestration.config import Config
from fsc_orchestration.dbt.runner.project import duckdb_turn
from fsc_orchestration.errors import UserError
from fsc_orchestration.warehouse.tables import Table, duckdb_file
from fsc_orchestration.warehouse.writer import Writer


@contextmanager
def duckdb_writer(config: Config) -> Iterator[Writer]:
    file = duckdb_file(config)
    # Without the prefix, a path that names a CSV file opens a database in memory, and the export vanishes.
    address = f"duckdb:{file}"
    try:
        with duckdb_turn(file), duckdb.connect(address, config={"autoinstall_known_extensions": False}) as db:

            def execute(sql: str) -> list[Any]:
                return db.execute(sql).fetchall()

            def stage(table: Table, frame: pd.DataFrame) -> str:
                db.register(name := f"{table.name}_staged", frame)
                return name

            # DuckDB names the database after the file, with exceptions, so ask it.
            [(database,)] = execute("select current_database()")
            yield Writer(database, config.warehouse.schema, execute, stage)
    except (duckdb.IOException, OSError) as error:
        raise UserError(
            f"{file} cannot be written: {error}\n"
            "Close any program that has it open, or set [warehouse] path in fsc.toml."
            " The next export catches up."
        ) from None
