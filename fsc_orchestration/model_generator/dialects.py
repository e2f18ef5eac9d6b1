"""Where a model reads its JSON, and how each warehouse spells a type, a string and a JSON path."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import reduce

from fsc_orchestration.errors import UserError
from fsc_orchestration.model_generator.infer import MAX_DIGITS, Column, KeyPath


class DialectName(StrEnum):
    DUCKDB = "duckdb"
    SNOWFLAKE = "snowflake"
    REDSHIFT = "redshift"


@dataclass(frozen=True)
class Dialect:
    name: DialectName
    literal: Callable[[str], str]
    text_at: Callable[[str, KeyPath], str]
    json_at: Callable[[str, KeyPath], str]
    """The JSON text of the value, so a string keeps its quotes."""
    parse: str
    """Turns JSON text into what the two functions above step into."""
    serialize: str
    """Turns a column of the warehouse's own JSON type into text."""
    json_type_codes: frozenset[str]
    """The codes that the driver reports for such a column."""
    replace_all: str | None
    """SQL for a regex replacement, used to protect long numbers. None if the parser never rounds them."""
    type_names: Mapping[str, str]
    fold_case: Callable[[str], str] = str.lower

    def data_type(self, column: Column) -> str:
        if column.kind == "decimal":
            return f"decimal({MAX_DIGITS}, {column.scale})"
        return self.type_names.get(column.kind, column.kind)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _duckdb_literal(text: str) -> str:
    # Control characters are spelt out: editors and Jinja both rewrite line endings.
    escaped = re.sub(r"[\x00-\x1f]", lambda found: f"' || chr({ord(found[0])}) || '", text.replace("'", "''"))
    return f"'{escaped}'"


def _duckdb_pointer(path: KeyPath) -> str:
    return _duckdb_literal("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path))


def _backslash_literal(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace("'", "''").replace("\n", "\\n").replace("\r", "\\r")
    return f"'{escaped}'"


def _snowflake_step(record: str, path: KeyPath) -> str:
    return record + "".join(f"[{_backslash_literal(key)}]" for key in path)


def _redshift_step(record: str, path: KeyPath) -> str:
    # One call goes at most five levels down.
    calls = (", ".join(map(_backslash_literal, path[start : start + 5])) for start in range(0, len(path), 5))
    return reduce(lambda inner, keys: f"json_extract_path_text({inner}, {keys})", calls, record)


DUCKDB = Dialect(
    DialectName.DUCKDB,
    literal=_duckdb_literal,
    text_at=lambda record, path: f"json_extract_string({record}, {_duckdb_pointer(path)})",
    json_at=lambda record, path: f"cast(json_extract({record}, {_duckdb_pointer(path)}) as varchar)",
    parse="cast({} as json)",
    serialize="cast(cast({} as json) as varchar)",
    json_type_codes=frozenset({"JSON", "STRUCT", "MAP", "VARIANT"}),
    replace_all="regexp_replace({}, '{}', '{}', 'g')",
    type_names={"text": "varchar"},
)
SNOWFLAKE = Dialect(
    DialectName.SNOWFLAKE,
    literal=_backslash_literal,
    text_at=lambda record, path: f"{_snowflake_step(record, path)}::varchar",
    json_at=lambda record, path: f"to_json({_snowflake_step(record, path)})",
    parse="parse_json({})",
    serialize="to_json({})",
    json_type_codes=frozenset({"5", "9"}),
    replace_all="regexp_replace({}, $${}$$, $${}$$)",
    type_names={
        "text": "varchar",
        "json": "variant",
        "timestamp": "timestamp_ntz",
        "timestamptz": "timestamp_tz",
    },
    fold_case=str.upper,
)
REDSHIFT = Dialect(
    DialectName.REDSHIFT,
    literal=_backslash_literal,
    text_at=_redshift_step,
    json_at=_redshift_step,
    parse="{}",
    serialize="json_serialize({})",
    json_type_codes=frozenset({"4000"}),
    replace_all=None,
    # A plain varchar would cut text at 256 bytes.
    type_names={"text": "varchar(65535)", "json": "varchar(65535)"},
)
DIALECTS = {dialect.name: dialect for dialect in (DUCKDB, SNOWFLAKE, REDSHIFT)}


@dataclass(frozen=True)
class Table:
    database: str | None
    schema: str
    name: str

    def __str__(self) -> str:
        return ".".join(filter(None, (self.database, self.schema, self.name)))


@dataclass(frozen=True)
class JsonInput:
    dialect: Dialect
    table: Table
    column: str
    is_parsed: bool = False
    """Whether the column is known to have the warehouse's JSON type, as opposed to text."""
    extract_timestamp: str | None = None
    """The name of that column, where the table has one beside the JSON."""
    file: str | None = None
    """The path of a file that DuckDB reads instead of the table."""
    file_is_list: bool = False

    def as_text(self, column: str) -> str:
        if self.is_parsed:
            return self.dialect.serialize.format(column)
        return column if self.dialect is REDSHIFT else f"cast({column} as varchar)"


def parse_table(text: str) -> Table:
    if not (parts := re.fullmatch(r"(?:(\w[\w$]*)\.)?(\w[\w$]*)\.(\w[\w$]*)", text.strip())):
        raise UserError(f'"{text}" is not a table. Write schema.table or database.schema.table, unquoted.')
    return Table(parts[1], parts[2], parts[3])
