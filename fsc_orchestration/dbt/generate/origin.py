"""Where a generated model reads its JSON."""

import re
from dataclasses import dataclass

from fsc_orchestration.dbt.generate.dialects import REDSHIFT, Dialect
from fsc_orchestration.errors import UserError


@dataclass(frozen=True)
class Table:
    database: str | None
    schema: str
    name: str

    def __str__(self) -> str:
        return ".".join(filter(None, (self.database, self.schema, self.name)))


@dataclass(frozen=True)
class Origin:
    dialect: Dialect
    table: Table
    column: str
    is_parsed: bool = False
    """Whether the column is known to have the warehouse's JSON type, as opposed to text."""
    extract_timestamp: str | None = None
    """The name of that column, where the table has one beside the JSON."""
    file: str | None = None
    """What DuckDB reads in place of a table."""

    def as_text(self, column: str) -> str:
        if self.is_parsed:
            return self.dialect.serialize.format(column)
        return column if self.dialect is REDSHIFT else f"cast({column} as varchar)"


def parse_table(text: str) -> Table:
    if not (parts := re.fullmatch(r"(?:(\w[\w$]*)\.)?(\w[\w$]*)\.(\w[\w$]*)", text.strip())):
        raise UserError(f'"{text}" is not a table. Write schema.table or database.schema.table, unquoted.')
    return Table(parts[1], parts[2], parts[3])
