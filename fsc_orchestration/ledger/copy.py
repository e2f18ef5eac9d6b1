"""Copying a SQLite ledger into PostgreSQL: all of it, checked, or nothing."""

from hashlib import blake2b

import msgspec
from sqlalchemy import Connection, Table, func, insert, select

from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.schema import metadata

_ROWS_AT_ONCE = 5_000


def copy_whole(source: Ledger, target: Ledger) -> dict[str, int]:
    """Give the number of rows in each table. The source is held still meanwhile, and is not changed."""
    with source.write() as old, target.write() as new:
        if used := [
            table.name for table in metadata.sorted_tables if new.execute(select(table).limit(1)).first()
        ]:
            raise UserError(
                f"The {target.name} already holds a ledger (there are rows in {', '.join(used)}), so nothing"
                " was copied. Use an empty database, or drop all its fsc_ tables if you do not need them."
            )
        return {table.name: _copy_table(table, old, new) for table in metadata.sorted_tables}


def _copy_table(table: Table, old: Connection, new: Connection) -> int:
    for rows in old.execute(select(table)).mappings().partitions(_ROWS_AT_ONCE):
        new.execute(insert(table), [dict(row) for row in rows])
    count, digest = _fingerprint(table, old)
    if _fingerprint(table, new) != (count, digest):
        raise UserError(f"{table.name} did not read back as it was written, so nothing was copied.")
    if count and "id" in table.c:
        # The rows brought their own ids, so the sequence has not moved.
        new.execute(select(func.setval(func.pg_get_serial_sequence(table.name, "id"), func.max(table.c.id))))
    return count


def _fingerprint(table: Table, db: Connection) -> tuple[int, int]:
    """A sum of hashes, because the two databases sort text differently."""
    count = total = 0
    for row in db.execute(select(table).execution_options(yield_per=_ROWS_AT_ONCE)):
        count += 1
        total += int.from_bytes(blake2b(msgspec.json.encode(tuple(row)), digest_size=16).digest())
    return count, total
