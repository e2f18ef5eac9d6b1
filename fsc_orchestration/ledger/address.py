"""How a shell without the service's FSC_HOME or FSC_DATABASE_URL finds the service's ledger."""

import dataclasses
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from sqlalchemy import URL

from fsc_orchestration.config import Config, make_state_folder
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger.database import postgres_url

_FILE = "service.json"
# A running scheduler touches the file each time that it reads the CSVs.
_IN_USE_FOR_SECONDS = 120


class _Address(Struct):
    home: str
    database: str | None
    """Without its password, which libpq takes from PGPASSWORD or ~/.pgpass."""


def leave_address(config: Config) -> bool:
    """Write where this scheduler's ledger is. False: a shell with only fsc.toml will not find it."""
    address = _address_of(config)
    try:
        for folder in {config.home, config.shared_home or config.home}:
            file = make_state_folder(folder) / _FILE
            if _read(folder) == address:
                file.touch()
            elif folder == config.home or not _is_in_use(folder):
                (draft := file.with_suffix(".new")).write_bytes(msgspec.json.encode(address))
                draft.replace(file)
    except OSError, UserError:
        return False
    return True


def refuse_second_ledger(config: Config) -> None:
    """A scheduler that lacks the running one's variables would send every slot again, and know no pause."""
    ours, theirs = _address_of(config), _address_of(follow_address(config))
    if ours != theirs and _is_in_use(config.home):
        raise UserError(
            f"A scheduler is running these settings on another ledger ({theirs.database or theirs.home})."
            " Set FSC_HOME and FSC_DATABASE_URL as it has them, or wait until it has been stopped for 2"
            " minutes."
        )


def follow_address(config: Config) -> Config:
    """Give the settings for the scheduler's ledger. What this shell's own variables say comes first."""
    address = _read(config.home)
    if address is None or (address.home != str(config.home) and config.variable("FSC_HOME")):
        return config
    home, database = Path(address.home), config.variable("FSC_DATABASE_URL") or address.database or ""
    return dataclasses.replace(
        config, home=home if home.is_dir() else config.home, env={**config.env, "FSC_DATABASE_URL": database}
    )


def _address_of(config: Config) -> _Address:
    url = postgres_url(config)
    return _Address(str(config.home), _without_secrets(url) if url else None)


def _read(folder: Path) -> _Address | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((folder / _FILE).read_bytes(), type=_Address)
    return None


def _is_in_use(folder: Path) -> bool:
    file = folder / _FILE
    return file.exists() and time.time() - file.stat().st_mtime < _IN_USE_FOR_SECONDS


def _without_secrets(url: URL) -> str:
    query = {name: value for name, value in url.query.items() if "password" not in name}
    return str(URL.create("postgresql", url.username, None, url.host, url.port, url.database, query))
