"""How a shell without the service's FSC_HOME or FSC_DATABASE_URL finds the service's ledger."""

import dataclasses
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from sqlalchemy import URL

from fsc_orchestration.config import Config, make_state_folder
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger.database import postgres_url

_FILE = "service.json"


class _Address(Struct):
    home: str
    database: str | None
    """Without its password, which libpq takes from PGPASSWORD or ~/.pgpass."""


def leave_address(config: Config) -> bool:
    """Write where this scheduler's ledger is. False: a shell with only fsc.toml will not find it."""
    url = postgres_url(config)
    address = msgspec.json.encode(_Address(str(config.home), _without_secrets(url) if url else None))
    try:
        for folder in (config.home, config.shared_home or config.home):
            file = make_state_folder(folder) / _FILE
            if not file.exists() or file.read_bytes() != address:
                (draft := file.with_suffix(".new")).write_bytes(address)
                draft.replace(file)
    except (OSError, UserError):
        return False
    return True


def follow_address(config: Config) -> Config:
    """Give the settings for the scheduler's ledger. What this shell's own variables say comes first."""
    with suppress(OSError, msgspec.DecodeError):
        address = msgspec.json.decode((config.home / _FILE).read_bytes(), type=_Address)
        home = Path(address.home)
        if home != config.home and config.variable("FSC_HOME"):
            return config
        database = config.variable("FSC_DATABASE_URL") or address.database or ""
        return dataclasses.replace(
            config,
            home=home if home.is_dir() else config.home,
            env={**config.env, "FSC_DATABASE_URL": database},
        )
    return config


def _without_secrets(url: URL) -> str:
    query = {name: value for name, value in url.query.items() if "password" not in name}
    return str(URL.create("postgresql", url.username, None, url.host, url.port, url.database, query))
