"""The processes of `fsc serve`, and the order in which they come up."""

import gc
import json
import math
import multiprocessing
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from fsc_orchestration.board.app import Board
from fsc_orchestration.board.service import Service
from fsc_orchestration.defs import resources
from fsc_orchestration.defs.internals import processes as dagster
from fsc_orchestration.defs.internals.authors import current_user
from fsc_orchestration.defs.ticks import idle_stages
from fsc_orchestration.ledger.database import time_out_silent_connections
from fsc_orchestration.serve.code_servers import (
    move_link,
    run_code_server,
    take_reload_request,
    wait_for_socket,
)
from fsc_orchestration.serve.dagster_home import make_dagster_home
from fsc_orchestration.serve.http import Probe, guarded, listen
from fsc_orchestration.serve.logs import say
from fsc_orchestration.serve.roles import Role
from fsc_orchestration.serve.supervisor import Supervisor
from fsc_orchestration.serve.watchdog import Watchdog

# How long the others wait for each location. A slow manifest must not hold up dispatching.
_LOCATIONS = {"scheduler": math.inf, "dbt": 10}
_CHECK_EVERY_SECONDS = 5
_CLOCK_STEP_SECONDS = 20
# In the state folder: the link by which a UI that runs alone finds the scheduler's sockets.
_SOCKETS = "sockets"


def serve(role: Role, host: str, port: int, *, read_only: bool) -> None:
    make_dagster_home(config := resources.settings())
    # Only this user can open the folder, so only this user can reach the code servers' sockets in it.
    folder = Path(tempfile.mkdtemp(prefix="fsc-"))
    watchdog_inbox, to_watchdog = multiprocessing.Pipe(duplex=False)
    scheduler: dict[str, Callable[[], None]] = {
        **{f"{name} code server": partial(run_code_server, folder / name) for name in _LOCATIONS},
        "daemon": partial(_daemon, folder),
        "watchdog": partial(_watchdog, watchdog_inbox),
        **({"demo's GitHub": _demo} if config.is_demo else {}),
    }
    mains = {} if role is Role.UI else scheduler
    if role is Role.SCHEDULER:
        mains["probe"] = partial(_probe, folder, host, port)
        move_link(config.home / _SOCKETS, folder)
    else:
        mains["webserver"] = partial(_webserver, role, folder, host, port, read_only)
    gc.freeze()  # Or each process's collector would write to the shared pages, and so copy them.
    failures: dict[str, str] = {}
    with Supervisor(mains, partial(shutil.rmtree, folder, ignore_errors=True)) as supervisor:
        now = time.time()
        while True:
            _keep_workspace_file(folder)
            _keep_links(role, folder, config.home / _SOCKETS)
            for name in _LOCATIONS:
                if take_reload_request(folder / name):
                    supervisor.start_successor(f"{name} code server")
            supervisor.poll()
            if supervisor.failures != failures and role is not Role.UI:
                to_watchdog.send(failures := dict(supervisor.failures))
                _note_failures(folder, failures)
            time.sleep(1)
            before, now = now, time.time()
            if before - now > _CLOCK_STEP_SECONDS and role is not Role.UI:
                # Both would do nothing until the clock had caught up with the times that they remember.
                say("The clock was set back, so the daemon and the scheduler code server start again.")
                supervisor.restart("daemon")
                supervisor.restart("scheduler code server")


def _keep_links(role: Role, folder: Path, sockets: Path) -> None:
    """The UI goes by links of its own, since a socket's path may have only about 100 characters."""
    with suppress(OSError):  # A full disk must not stop the supervisor.
        if role is Role.SCHEDULER and not sockets.exists():  # A newer scheduler has come and gone.
            move_link(sockets, folder)
        for name in _LOCATIONS:
            if role is Role.UI and not (folder / name).is_symlink():
                move_link(folder / name, sockets / name)


def _note_failures(folder: Path, failures: Collection[str]) -> None:
    with suppress(OSError):
        for name in failures:
            (folder / f"{name}.failed").touch()
        for file in folder.glob("*.failed"):
            if file.stem not in failures:
                file.unlink()


def _scheduler_problems(folder: Path) -> list[str]:
    return [
        *(f"The {file.stem} failed, and has yet to run for a minute." for file in folder.glob("*.failed")),
        *(f"The {stage} sensor is not working." for stage in idle_stages(folder)),
    ]


def _keep_workspace_file(folder: Path) -> None:
    """Write the file, and write it again if a cleaner of temporary files has taken it or its folder."""
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.geteuid():
        raise SystemExit(f"{folder} was removed, and another user has made it anew. Start fsc again.")
    if not (file := folder / "workspace.yaml").exists():
        servers = [{"grpc_server": {"socket": str(folder / n), "location_name": n}} for n in _LOCATIONS]
        file.write_text(json.dumps({"load_from": servers}))


def _daemon(folder: Path) -> None:
    _wait_for_locations(folder)
    dagster.run_daemon(folder / "workspace.yaml")


def _webserver(role: Role, folder: Path, host: str, port: int, read_only: bool) -> None:
    # Alone, it waits for nothing: the board matters most while the scheduler is down.
    if role is Role.ALL:
        _wait_for_locations(folder)
    settings = resources.settings().ui
    with dagster.ui_app(folder / "workspace.yaml", read_only=read_only) as app:

        async def app_with_user(scope: Scope, receive: Receive, send: Send) -> None:
            with current_user.set(settings.user_in(Headers(scope=scope))):
                await app(scope, receive, send)

        service = Service(lambda: (resources.config(), resources.ledger()))
        service.keep_current()
        ui = guarded(Board(service, read_only=read_only, dagster=app_with_user), settings, host)
        more_problems = partial(_scheduler_problems, folder) if role is Role.ALL else list
        listen(Probe(resources.ledger, more_problems, ui), host, port)


def _probe(folder: Path, host: str, port: int) -> None:
    time_out_silent_connections()
    listen(Probe(resources.ledger, partial(_scheduler_problems, folder)), host, port)


def _watchdog(inbox: Connection) -> None:
    time_out_silent_connections()
    watchdog = Watchdog(resources.settings())
    failures: dict[str, str] = {}
    while True:
        if inbox.poll(_CHECK_EVERY_SECONDS):
            failures = inbox.recv()
        watchdog.check(failures)


def _demo() -> None:
    from fsc_orchestration.demo.github import play_github

    play_github(resources.settings())


def _wait_for_locations(folder: Path) -> None:
    began = time.monotonic()
    for name, seconds in _LOCATIONS.items():
        wait_for_socket(folder / name, until=began + seconds)
