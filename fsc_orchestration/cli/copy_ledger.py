"""fsc copy-ledger"""

from datetime import datetime

import typer

from fsc_orchestration.cli.output import JsonFlag, print_json, print_table
from fsc_orchestration.config import current_config
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger import system_state
from fsc_orchestration.ledger.address import follow_address
from fsc_orchestration.ledger.copy import copy_whole
from fsc_orchestration.ledger.database import Ledger, is_ticking, postgres_url, sqlite_file


def copy_ledger(as_json: JsonFlag = False) -> None:
    """Copy the SQLite ledger into the empty PostgreSQL database at FSC_DATABASE_URL."""
    config = follow_address(current_config())
    if not (url := postgres_url(config)):
        raise UserError("Set FSC_DATABASE_URL to the PostgreSQL database that the ledger should move to.")
    if not (file := sqlite_file(config)).exists():
        raise UserError(f"There is no ledger at {file}. Check FSC_HOME, and that this is the right fsc.toml.")
    source = Ledger(file)
    if is_ticking(lambda: _last_tick(source)):  # What it sent after the copy would be sent again.
        raise UserError("The scheduler is still running on the SQLite ledger. Stop it, then copy.")
    target = Ledger(url)
    counts = copy_whole(source, target)
    if as_json:
        print_json(counts)
        return
    print_table(("table", "rows"), ((name, f"{count:,}") for name, count in counts.items()))
    typer.echo(
        f"\nCopied to the {target.name}, and read back. Keep FSC_DATABASE_URL set from now on:"
        f" a scheduler without it would use {file}, which is unchanged, and run slots again."
    )


def _last_tick(ledger: Ledger) -> datetime | None:
    with ledger.read() as db:
        ticks = (system_state.heartbeats(db)[stage].worked_at for stage in ("dispatch", "follow"))
        return max(filter(None, ticks), default=None)
