"""The connections behind Dagster's storage, for the few questions that its API cannot ask."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from dagster import DagsterInstance
from sqlalchemy import Connection, Executable


def schedule_rows(instance: DagsterInstance, query: Executable) -> Sequence[Any]:
    storage: Any = instance.schedule_storage
    with storage.connect() as connection:
        return list(connection.execute(query))


def event_index(instance: DagsterInstance) -> AbstractContextManager[Connection]:
    storage: Any = instance.event_log_storage
    connection: AbstractContextManager[Connection] = storage.index_connection()
    return connection
