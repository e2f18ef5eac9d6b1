"""The processes of `fsc serve`, and the order in which they come up."""

import gc
import json
import math
import multiprocessing
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import uvicorn

from fsc_orchestration.board.app import Board
from fsc_orchestration.board.service import Service
from fsc_orchestration.defs import resources
from fsc_orchestration.defs.internals import processes as dagster
from fsc_orchestration.ledger.database import time_out_silent_connections
from fsc_orchestration.serve.code_servers import run_code_server, take_reload_request, wait_for_socket
from fsc_orchestration.serve.dagster_home import make_dagster_home
from fsc_orchestration.serve.supervisor import Supervisor, say
from fsc_orchestration.serve.ui_guard import UiGuard
from fsc_orchestration.serve.watchdog import Watchdog

# How long the others wait for each location. A slow manifest must not hold up dispatching.
_LOCATIONS = {"scheduler": math.inf, "dbt": 10}
_CHECK_EVERY_SECONDS = 5
_CLOCK_STEP_SECONDS = 20


def serve(host: str, port: int, *, read_only: bool) -> None:
    make_dagster_home(resources.settings())
    # Only this user can open the folder, so only this user can reach the code servers' sockets in it.
    folder = Path(tempfile.mkdtemp(prefix="fsc-"))
    watchdog_inbox, to_watchdog = multiprocessing.Pipe(duplex=False)
    mains: dict[str, Callable[[], None]] = {
        **{f"{name} code server": partial(run_code_server, folder / name) for name in _LOCATIONS},
        "daemon": partial(_daemon, folder),
        "webserver": partial(_webserver, folder, host, port, read_only),
        "watchdog": partial(_watchdog, watchdog_inbox),
    }
    if resources.settings().is_demo:
        mains["demo's GitHub"] = _demo
    gc.freeze()  # Or each process's collector would write to the shared pages, and so copy them.
    failures: dict[str, str] = {}
    with Supervisor(mains, partial(shutil.rmtree, folder, ignore_errors=True)) as supervisor:
        now = time.time()
        while True:
            _keep_workspace_file(folder)
            for name in _LOCATIONS:
                if take_reload_request(folder / name):
                    supervisor.start_successor(f"{name} code server")
            supervisor.poll()
            if supervisor.failures != failures:
                to_watchdog.send(failures := dict(supervisor.failures))
            time.sleep(1)
            before, now = now, time.time()
            if before - now > _CLOCK_STEP_SECONDS:
                # Both would do nothing until the clock had caught up with the times that they remember.
                say("The clock was set back, so the daemon and the scheduler code server start again.")
                supervisor.restart("daemon")
                supervisor.restart("scheduler code server")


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


def _webserver(folder: Path, host: str, port: int, read_only: bool) -> None:
    _wait_for_locations(folder)
    with dagster.ui_app(folder / "workspace.yaml", read_only=read_only) as app:
        service = Service(lambda: (resources.config(), resources.ledger()))
        service.keep_current()
        board = Board(service, read_only=read_only, dagster=app)
        guarded = UiGuard(board, hosts=resources.settings().ui.hosts, listening_on=host)
        uvicorn.run(guarded, host=host, port=port, log_level="warning", lifespan="off")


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
