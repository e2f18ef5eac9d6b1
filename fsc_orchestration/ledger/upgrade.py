"""Bringing a ledger up to today's format, and refusing one from a later release."""

from pathlib import Path

from sqlalchemy import Connection, column, inspect, select, table

from fsc_orchestration.errors import UserError

VERSION_TABLE = "fsc_version"
_MIGRATIONS = Path(__file__).parent / "migrations"


def is_current(db: Connection, name: str) -> bool:
    """Compare with the migrations' file names, which spares every command the import of Alembic."""
    if not inspect(db).has_table(VERSION_TABLE):
        return False
    known = sorted(file.name.partition("_")[0] for file in (_MIGRATIONS / "versions").glob("[0-9]*.py"))
    stored = db.scalar(select(column("version_num")).select_from(table(VERSION_TABLE)))
    if stored is not None and stored not in known:
        raise UserError(
            f"The ledger ({name}) was written by a newer fsc-orchestration (format {stored}; this one reads"
            f" up to {known[-1]}). It has not been touched. Upgrade fsc-orchestration."
        )
    return bool(stored == known[-1])


def upgrade(db: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    settings = Config(attributes={"connection": db, "version_table": VERSION_TABLE})
    settings.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(settings, "head")
