"""Dagster's storage, with its connections kept open. The files and tables are Dagster's own, unchanged.

As shipped, it builds an engine for every query, which makes a mirrored run cost six times the CPU.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from dagster import DagsterInstance, SensorEvaluationContext
from dagster._core.instance.ref import InstanceRef
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage
from dagster._core.storage.event_log.polling_event_watcher import SqlPollingEventWatcher
from dagster._core.storage.runs import SqliteRunStorage
from dagster._core.storage.schedules import SqliteScheduleStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS, create_db_conn_string
from dagster_shared.serdes import deserialize_value, serialize_value
from sqlalchemy import Connection, Engine, Executable, create_engine, event

from fsc_orchestration.ledger.database import SILENT_AFTER_SECONDS, time_out_silent_connections

# Some tags are on every run, which SQLite cannot know, so it would walk them all to find one job's runs.
# These are the rows in each index, and for each value of its columns. Measured ones would make it scan for
# the statuses that are asked for, which are the rare ones.
_RUN_STATISTICS = [
    ("runs", "sqlite_autoindex_runs_1", "300000 1"),
    ("runs", "idx_runs_by_job", "300000 100 1"),
    ("runs", "idx_run_status", "300000 50"),
    ("runs", "idx_run_range", "300000 50 1 1"),
    ("run_tags", "idx_run_tags", "3000000 300000 1000"),
    ("run_tags", "idx_run_tags_run_idx", "3000000 10 1"),
]


def lasting_instance(context: SensorEvaluationContext) -> DagsterInstance:
    """Use this for `context.instance`, which opens Dagster's storage anew on every tick."""
    return _open(serialize_value(context.instance_ref)) if context.instance_ref else context.instance


@cache
def _open(reference: str) -> DagsterInstance:
    return keep_connections(DagsterInstance.from_ref(deserialize_value(reference, InstanceRef)))


def keep_connections(instance: DagsterInstance) -> DagsterInstance:
    """Without this, every query to PostgreSQL opens a connection of its own."""
    time_out_silent_connections()
    # So once one connection has timed out, those that went silent with it are too old to be tried.
    instance.optimize_for_webserver(
        statement_timeout=15_000, pool_recycle=SILENT_AFTER_SECONDS, max_overflow=20
    )
    return instance


def schedule_rows(instance: DagsterInstance, query: Executable) -> Sequence[Any]:
    storage: Any = instance.schedule_storage
    with storage.connect() as connection:
        return list(connection.execute(query))


def event_index(instance: DagsterInstance) -> AbstractContextManager[Connection]:
    storage: Any = instance.event_log_storage
    connection: AbstractContextManager[Connection] = storage.index_connection()
    return connection


def create_files(folder: Path) -> None:
    """Call this before several processes open the folder: they would race to create the tables."""
    SqliteRunStorage.from_local(str(folder))
    SqliteScheduleStorage.from_local(str(folder))
    ConsolidatedSqliteEventLogStorage(str(folder))
    with _transaction(create_db_conn_string(str(folder), "runs")) as connection:
        for statement in ("ANALYZE sqlite_master", "DELETE FROM sqlite_stat1"):
            connection.exec_driver_sql(statement)
        connection.exec_driver_sql("INSERT INTO sqlite_stat1 VALUES (?, ?, ?)", _RUN_STATISTICS)
    _engine(create_db_conn_string(str(folder), "runs")).dispose()  # No connection may outlive a fork.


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
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Runs:
        return cls(create_db_conn_string(config_value["base_dir"], "runs"), inst_data)

    def connect(self) -> Any:
        return _transaction(self._conn_string)


class Schedules(SqliteScheduleStorage):
    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Schedules:
        return cls(create_db_conn_string(config_value["base_dir"], "schedules"), inst_data)

    def connect(self) -> Any:
        return _transaction(self._conn_string)


class Events(ConsolidatedSqliteEventLogStorage):
    _watcher: SqlPollingEventWatcher | None = None

    def _connect(self) -> Any:
        return _transaction(self._conn_string)

    def has_table(self, table_name: str) -> bool:
        with self._connect() as connection:
            return bool(connection.dialect.has_table(connection, table_name))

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
