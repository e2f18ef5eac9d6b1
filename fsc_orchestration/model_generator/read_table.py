"""Reads a JSON column through the dbt project's own profile, with the adapter's driver."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from dbt.adapters.contracts.connection import Connection, Identifier
from dbt.adapters.factory import get_adapter_class_by_name
from dbt.config.profile import Profile, read_profile
from dbt.config.project import load_raw_project
from dbt.config.renderer import ProfileRenderer
from dbt.flags import set_flags
from dbt_common.context import set_invocation_context
from dbt_common.events.event_manager_client import cleanup_event_logger

from fsc_orchestration.errors import UserError
from fsc_orchestration.model_generator.dialects import (
    DIALECTS,
    Dialect,
    DialectName,
    JsonInput,
    Table,
    quoted,
)
from fsc_orchestration.model_generator.infer import EXTRACT_TIMESTAMP
from fsc_orchestration.model_generator.read_file import Batch, decode_rows

DEFAULT_ROW_LIMIT = 1_000_000


@contextmanager
def read_table(
    project: Path, target: str | None, table: Table, column: str | None, rows: int | None
) -> Iterator[tuple[JsonInput, Iterator[Batch]]]:
    with _cursor(project.resolve(), target) as (dialect, cursor):
        with _as_user_error(f"Cannot read {table}"):
            cursor.execute(f"select * from {table} limit 0")
            types = {name: str(code).partition("(")[0] for name, code, *_ in cursor.description}
            json_input = _find_json_column(dialect, table, column, types)
            raw = quoted(json_input.column)
            filled = f"from {table} where {raw} is not null limit {rows or DEFAULT_ROW_LIMIT + 1}"
            if rows is None:
                cursor.execute(f"select count(*) from (select 1 as one {filled}) as counted")
                if cursor.fetchone()[0] > DEFAULT_ROW_LIMIT:
                    raise UserError(
                        f"{table} has over {DEFAULT_ROW_LIMIT:,} rows. Say how many to read with --rows."
                    )
            cursor.execute(f"select {json_input.as_text(raw)} {filled}")
        texts = enumerate(_texts(cursor, table), start=1)
        yield json_input, decode_rows(texts, f"{table}, column {json_input.column}, row ")


def _find_json_column(dialect: Dialect, table: Table, asked: str | None, types: dict[str, str]) -> JsonInput:
    timestamp = next((name for name in types if name.lower() == EXTRACT_TIMESTAMP), None)
    others = [name for name in types if name != timestamp]
    parsed = [name for name in others if types[name] in dialect.json_type_codes]
    if asked:
        candidates = (
            [asked] if asked in others else [name for name in others if name.lower() == asked.lower()]
        )
    else:
        candidates = parsed or others
    if len(candidates) != 1:
        raise UserError(f"Name the JSON column of {table} with --column. It has {', '.join(types)}.")
    return JsonInput(
        dialect, table, candidates[0], is_parsed=candidates[0] in parsed, extract_timestamp=timestamp
    )


def _texts(cursor: Any, table: Table) -> Iterator[str]:
    with _as_user_error(f"Cannot read {table}"):
        while rows := cursor.fetchmany(2000):
            yield from (text for (text,) in rows)


@contextmanager
def _cursor(project: Path, target: str | None) -> Iterator[tuple[Dialect, Any]]:
    if not (project / "dbt_project.yml").exists():
        raise UserError(f"{project} is not a dbt project. Name one with --project-dir.")
    beside = project if (project / "profiles.yml").exists() else Path.home() / ".dbt"
    profiles = Path(os.environ.get("DBT_PROFILES_DIR") or beside).resolve()
    # A DuckDB profile's paths start at the project.
    with chdir(project):
        with _as_user_error("Cannot connect with the project's dbt profile"):
            credentials = _profile(project, profiles, target or os.environ.get("DBT_TARGET")).credentials
            if credentials.type not in DIALECTS:
                raise UserError(f"The target is {credentials.type}; use one of {', '.join(DIALECTS)}.")
            manager: Any = get_adapter_class_by_name(credentials.type).ConnectionManager
            connection = manager.open(Connection(Identifier(credentials.type), "fsc", credentials))
        try:
            yield DIALECTS[DialectName(credentials.type)], connection.handle.cursor()
        finally:
            connection.handle.close()


def _profile(project: Path, profiles: Path, target: str | None) -> Profile:
    # What dbt's own command line sets up before it reads a profile.
    set_flags(Namespace(LOG_CACHE_EVENTS=False))
    set_invocation_context(os.environ)
    # Or dbt's log lines would land in the command's own output.
    cleanup_event_logger()
    renderer = ProfileRenderer({})
    name = renderer.render_value(load_raw_project(str(project)).get("profile"))
    return Profile.from_raw_profiles(read_profile(str(profiles)), name, renderer, target_override=target)


@contextmanager
def _as_user_error(what: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # Each driver has errors of its own, with no common parent.
        raise UserError(f"{what}: {error}") from None
