"""Writing to Snowflake, as the SNOWFLAKE_* variables describe it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import pandas as pd
from snowflake.connector import Error, SnowflakeConnection

from fsc_orchestration.config import Config
from fsc_orchestration.errors import UserError
from fsc_orchestration.warehouse.tables import Table, check_identifier, export_destination, quoted
from fsc_orchestration.warehouse.writer import Writer

Connect = Callable[[dict[str, Any]], AbstractContextManager[SnowflakeConnection]]
"""Opens a connection, given the fields of dagster-snowflake's resource."""

LOGIN_SECONDS = 60
STATEMENT_SECONDS = 600
# The connector joins the rows into one statement, which Snowflake wants kept under a megabyte.
ROWS_PER_INSERT = 1000
_SECRETS = ("password", "private_key", "private_key_path")


@contextmanager
def snowflake_writer(config: Config, connect: Connect) -> Iterator[Writer]:
    destination = export_destination(config)
    database = check_identifier(destination.database, "SNOWFLAKE_DATABASE").upper()
    schema = check_identifier(destination.schema, "[warehouse] schema").upper()
    try:
        with _log_in(connect, _resource_fields(config)) as connection:

            def execute(sql: str) -> list[Any]:
                with connection.cursor() as cursor:
                    cursor.execute(sql)
                    return cursor.fetchall()

            def stage(table: Table, frame: pd.DataFrame) -> str:
                name = f"{table.name}_staged"
                execute(f"use schema {quoted(database)}.{quoted(schema)}")
                execute(f"create or replace temporary table {name} ({table.definition})")
                insert = f"insert into {name} values ({', '.join(['%s'] * len(table.columns))})"
                for start in range(0, len(frame), ROWS_PER_INSERT):
                    connection.cursor().executemany(insert, _rows(frame[start : start + ROWS_PER_INSERT]))
                return name

            yield Writer(database, schema, execute, stage)
    except Error as error:
        raise UserError(
            f"The export to Snowflake failed: {error.msg}\n"
            "Check the SNOWFLAKE_* variables and the role's grants. The next export catches up."
        ) from None


def _rows(frame: pd.DataFrame) -> list[list[object]]:
    """Give plain Python values: the connector cannot bind pandas' own."""
    return [[_plain(value) for value in row] for row in frame.to_dict("split")["data"]]


def _plain(value: Any) -> object:
    if pd.isna(value):
        return None
    return value.to_pydatetime() if isinstance(value, pd.Timestamp) else value


@contextmanager
def _log_in(connect: Connect, fields: dict[str, Any]) -> Iterator[SnowflakeConnection]:
    with ExitStack() as stack:
        try:
            connection = stack.enter_context(connect(fields))
        except OSError, TypeError, ValueError:
            if "password" in fields:
                raise
            # The cause is left out: a key given in place of its path would be quoted in it.
            raise UserError(
                "Snowflake's private key cannot be read. Check that SNOWFLAKE_PRIVATE_KEY holds a PEM key or"
                " SNOWFLAKE_PRIVATE_KEY_PATH names one, and that SNOWFLAKE_PRIVATE_KEY_PASSPHRASE unlocks it."
            ) from None
        yield connection


def _resource_fields(config: Config) -> dict[str, Any]:
    """Check the variables here, because the resource's own complaints quote the password."""

    def given(*names: str) -> dict[str, str]:
        return {name: value for name in names if (value := config.variable(f"SNOWFLAKE_{name.upper()}"))}

    for name in ("account", "user"):
        if not given(name):
            raise UserError(
                f'[warehouse] kind is "snowflake", but SNOWFLAKE_{name.upper()} is not set. Set it.'
            )
    if len(given(*_SECRETS)) != 1:
        raise UserError(
            "Set exactly one of SNOWFLAKE_PRIVATE_KEY_PATH, SNOWFLAKE_PRIVATE_KEY and SNOWFLAKE_PASSWORD."
        )
    if not given("port").get("port", "443").isdecimal():
        raise UserError("SNOWFLAKE_PORT is not a number. Write one, or unset it.")
    fields: dict[str, Any] = given("account", "user", "role", "warehouse", *_SECRETS)
    if "password" in fields:
        fields["password"] = config.env["SNOWFLAKE_PASSWORD"]  # Spaces at its ends count, as they do for dbt.
    if passphrase := config.env.get("SNOWFLAKE_PRIVATE_KEY_PASSPHRASE"):
        fields["private_key_password"] = passphrase
    return fields | {
        "database": export_destination(config).database,
        "autocommit": True,
        "login_timeout": LOGIN_SECONDS,
        "network_timeout": STATEMENT_SECONDS,
        "additional_snowflake_connection_args": given("host", "port", "protocol"),
    }
