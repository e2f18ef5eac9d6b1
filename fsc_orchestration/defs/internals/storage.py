"""Dagster's storage, with its connections kept open. The files and tables are Dagster's own, unchanged.

As shipped, it builds an engine for every query, which costs more than the query.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from dagster import DagsterInstance
from dagster._core.instance.ref import InstanceRef
from dagster._core.run_coordinator import QueuedRunCoordinator
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage
from dagster._core.storage.event_log.polling_event_watcher import SqlPollingEventWatcher
from dagster._core.storage.runs import SqliteRunStorage
from dagster._core.storage.schedules import SqliteScheduleStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS, create_db_conn_string
from dagster_shared.serdes import deserialize_value, serialize_value
from sqlalchemy import Connection, Engine, Executable, create_engine, event

from fsc_orchestration.ledger.database import SILENT_AFTER_SECONDS, time_out_silent_connections


def lasting_instance(reference: InstanceRef) -> DagsterInstance:
    return _open(serialize_value(reference))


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


def most_live_mirrors(instance: DagsterInstance) -> int | None:
    """How many runs without a worker may be open at once. None: any number."""
    # The monitor would fail a run whose worker it cannot find.
    if instance.run_monitoring_enabled and instance.run_launcher.supports_check_run_worker_health:
        return 0
    queue = instance.get_concurrency_config().run_queue_config
    if not isinstance(instance.run_coordinator, QueuedRunCoordinator) or not queue:
        return None
    # They count against the queue's limit, and must leave room for real runs.
    return None if queue.max_concurrent_runs < 0 else queue.max_concurrent_runs // 2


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
