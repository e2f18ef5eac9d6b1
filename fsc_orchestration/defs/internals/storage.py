"""Dagster's SQLite storage with its connections kept open. The files are Dagster's own, unchanged.

As shipped, it builds an engine and reads the schema for every query, which costs more than the query.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage
from dagster._core.storage.event_log.polling_event_watcher import SqlPollingEventWatcher
from dagster._core.storage.runs import SqliteRunStorage
from dagster._core.storage.schedules import SqliteScheduleStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS, create_db_conn_string
from sqlalchemy import Connection, Engine, create_engine, event


def create_files(folder: Path) -> None:
    """Call this before several processes open the folder: they would race to create the tables."""
    SqliteRunStorage.from_local(str(folder))
    SqliteScheduleStorage.from_local(str(folder))
    ConsolidatedSqliteEventLogStorage(str(folder))


@cache
def _engine(url: str) -> Engine:
    engine = create_engine(url, connect_args={"timeout": SQLITE_BUSY_TIMEOUT_SECONDS}, max_overflow=-1)
    # A power cut may cost the last moments of this history. The ledger, which matters, syncs every commit.
    event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = NORMAL"))
    return engine


@contextmanager
def _transaction(url: str) -> Iterator[Connection]:
    with _engine(url).begin() as connection:
        yield connection


class Runs(SqliteRunStorage):
    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "Runs":
        return cls(create_db_conn_string(config_value["base_dir"], "runs"), inst_data)

    def connect(self) -> Any:
        return _transaction(self._conn_string)

    # `create_files` made the schema, so it is the current one.
    def has_run_stats_index_cols(self) -> bool:
        return True

    def has_backfill_id_column(self) -> bool:
        return True


class Schedules(SqliteScheduleStorage):
    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "Schedules":
        return cls(create_db_conn_string(config_value["base_dir"], "schedules"), inst_data)

    def connect(self) -> Any:
        return _transaction(self._conn_string)

    def has_instigators_table(self) -> bool:
        return True

    def _has_instigators_table(self, conn: Connection) -> bool:
        return True

    def has_built_index(self, migration_name: str) -> bool:
        return True


class Events(ConsolidatedSqliteEventLogStorage):
    _watcher: SqlPollingEventWatcher | None = None

    def _connect(self) -> Any:
        return _transaction(self._conn_string)

    def has_table(self, table_name: str) -> bool:
        with self._connect() as connection:
            return bool(connection.dialect.has_table(connection, table_name))

    def _has_asset_key_col_on_connection(self, conn: Connection, column_name: str) -> bool:
        return True

    # Dagster watches the main file, which seldom changes while connections stay open.
    def watch(self, run_id: str, cursor: str | None, callback: Any) -> None:
        self._watcher = self._watcher or SqlPollingEventWatcher(self)
        self._watcher.watch_run(run_id, cursor, callback)

    def end_watch(self, run_id: str, handler: Any) -> None:
        if self._watcher:
            self._watcher.unwatch_run(run_id, handler)

    def dispose(self) -> None:
        if self._watcher:
            self._watcher.close()
