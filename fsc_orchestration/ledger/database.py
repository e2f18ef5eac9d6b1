"""Opening the ledger and bringing it up to today's format; its transactions and locks."""

import json
import re
import selectors
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    Connection,
    column,
    create_engine,
    event,
    func,
    inspect,
    make_url,
    select,
    table,
    text,
)
from sqlalchemy.exc import ArgumentError, DatabaseError, IntegrityError, InterfaceError, ProgrammingError

from fsc_orchestration.config import Config
from fsc_orchestration.errors import UserError
from fsc_orchestration.times import utc_now

VERSION_TABLE = "fsc_version"
_MIGRATIONS = Path(__file__).parent / "migrations"

LOCK_WAIT_SECONDS = 5
SILENT_AFTER_SECONDS = 20
_TICKS_WITHIN = timedelta(seconds=25)
# The rest of such a password would be taken for the host, which is looked up and shown in errors.
_STRAY_AT = re.compile(r"[^/]*//[^:/]*:[^@]*@.*@")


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


class LedgerError(UserError):
    """The ledger cannot be used just now. Nothing is sent until it can."""


class Ledger:
    def __init__(self, location: Path | URL, *, takes_over: bool = False) -> None:
        """Only a scheduler `takes_over`, and so may upgrade a ledger that an older one is still using."""
        self._file = location if isinstance(location, Path) else None
        # Threads queue here. SQLite's own way to wait is to sleep and try again, which a burst would feel.
        self._writer = threading.Lock()
        if isinstance(location, Path):
            self.name = str(location)
            url = URL.create("sqlite", database=str(location))
            self.engine = create_engine(url, connect_args={"timeout": LOCK_WAIT_SECONDS}, max_overflow=-1)
            event.listen(self.engine, "connect", _prepare_sqlite)
        else:
            self.name = f"PostgreSQL database {location.database} on {location.host or 'this machine'}"
            # Without the last two, a database whose machine vanishes would hang us for many minutes.
            arguments = {
                "connect_timeout": LOCK_WAIT_SECONDS,
                "keepalives_idle": 10,
                "tcp_user_timeout": 20_000,
            }
            self.engine = create_engine(
                location, pool_pre_ping=True, connect_args=arguments, executemany_mode="values_plus_batch"
            )
        with self.read() as db:
            current = is_current(db, self.name)
        if not current:
            if not takes_over and is_ticking(self._last_tick_in_first_format):
                raise UserError(
                    f"An older scheduler is running on the ledger ({self.name}), and upgrading the ledger"
                    " would stop it. Upgrade the scheduler first, or use its version of fsc."
                )
            with self.write() as db:
                upgrade(db)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as db:
                yield db
        except IntegrityError, ProgrammingError:
            raise  # Ours to mend, not the user's.
        except (DatabaseError, InterfaceError) as error:
            raise self._unusable(str(error.orig).strip().partition("\n")[0]) from None

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction. Writers take turns on both databases, so what one reads stays true."""
        with self._in_line(), self.read() as db:
            if self._file:
                db.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                # The last setting frees the lock if its holder vanishes, or its connection goes silent.
                db.exec_driver_sql(
                    f"SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s';"
                    " SET LOCAL idle_in_transaction_session_timeout = '30s';"
                    f" SELECT pg_advisory_xact_lock({_lock_number('write')})"
                )
            yield db
            db.commit()

    @contextmanager
    def turn(self, job: str) -> Iterator[bool]:
        """Say whether this caller alone may do `job` now. The lock ends with the process that holds it."""
        if self._file:
            from filelock import FileLock, Timeout

            lock = FileLock(self._file.with_name(f"{job}.lock"), blocking=False, thread_local=False)
            try:
                with suppress(Timeout):
                    lock.acquire()
            except OSError as error:
                raise self._unusable(error.strerror or type(error).__name__) from None
            try:
                yield lock.is_locked
            finally:
                lock.release()
        else:
            with self.read() as db:
                # As long as a tick may last. A holder whose connection went silent would keep it for ever.
                db.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
                yield bool(db.scalar(select(func.pg_try_advisory_xact_lock(_lock_number(job)))))

    def close(self) -> None:
        self.engine.dispose()

    def _last_tick_in_first_format(self) -> datetime | None:
        with self.read() as db:
            query = text("SELECT value FROM fsc_facts WHERE name = 'beat follow'")
            beat = db.scalar(query) if inspect(db).has_table("fsc_facts") else None
        worked_at = beat and json.loads(beat)["worked_at"]
        return datetime.fromisoformat(worked_at) if worked_at else None

    @contextmanager
    def _in_line(self) -> Iterator[None]:
        if not self._writer.acquire(timeout=LOCK_WAIT_SECONDS):
            raise self._unusable("it is locked")
        try:
            yield
        finally:
            self._writer.release()

    def _unusable(self, cause: str) -> LedgerError:
        return LedgerError(
            f"The ledger ({self.name}) cannot be used: {cause.rstrip('.')}. {_advice(cause)}"
            " Nothing is sent meanwhile, and work resumes by itself."
        )


def open_ledger(config: Config, *, takes_over: bool = False) -> Ledger:
    return Ledger(postgres_url(config) or sqlite_file(config), takes_over=takes_over)


def is_ticking(last_tick: Callable[[], datetime | None]) -> bool:
    """Wait for a scheduler's next tick, since a recent one may be that of a scheduler just stopped."""
    last = last_tick()
    if last is None or utc_now() - last >= _TICKS_WITHIN:
        return False
    print("Making sure that the scheduler has stopped...", file=sys.stderr)
    deadline = min(last, utc_now()) + _TICKS_WITHIN
    while last_tick() == last and utc_now() < deadline:
        time.sleep(0.5)
    return last_tick() != last


def time_out_silent_connections() -> None:
    """From now on, give up on any PostgreSQL connection of this process that owes an answer for too long.

    TCP's own timeouts miss a proxy that acknowledges what it no longer forwards. This also cuts a slow
    statement, so it is not for a process that migrates, copies or exports the ledger.
    """
    from psycopg2 import OperationalError, extensions  # type: ignore[import-untyped]

    def wait(connection: Any) -> None:
        events = {extensions.POLL_READ: selectors.EVENT_READ, extensions.POLL_WRITE: selectors.EVENT_WRITE}
        while (state := connection.poll()) != extensions.POLL_OK:
            with selectors.PollSelector() as selector:
                selector.register(connection, events[state])
                if not selector.select(SILENT_AFTER_SECONDS):
                    raise OperationalError(f"it has not answered for {SILENT_AFTER_SECONDS} s")

    extensions.set_wait_callback(wait)


def sqlite_file(config: Config) -> Path:
    return config.make_home() / "ledger.db"


def postgres_url(config: Config) -> URL | None:
    if not (written := config.variable("FSC_DATABASE_URL")):
        return None
    try:
        url = make_url(written)
    except ArgumentError, ValueError:
        url = None
    if url is None or url.get_backend_name() not in {"postgres", "postgresql"}:
        raise UserError(
            "FSC_DATABASE_URL is not a PostgreSQL URL. Write postgresql://user:password@host/name."
        )
    if _STRAY_AT.match(written):
        raise UserError("FSC_DATABASE_URL has a second @. In a password or an option, write it as %40.")
    return url.set(drivername="postgresql+psycopg2")


def _prepare_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None  # We begin transactions ourselves.
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")  # A claim must outlast a power cut.


def _lock_number(job: str) -> int:
    return zlib.crc32(f"fsc {job}".encode())


def _advice(cause: str) -> str:
    if "full" in cause or "space" in cause or "I/O" in cause:
        return "Free some disk space."
    if "password" in cause:
        return "Set FSC_DATABASE_URL as the scheduler has it, or give its password in PGPASSWORD."
    if "lock" in cause:
        return "End the other program's open transaction."
    return "Check that the database is up, whole and writable."
