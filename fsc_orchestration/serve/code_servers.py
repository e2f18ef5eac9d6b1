"""A code server's process, and how a new one takes over from it at a reload.

Dagster calls a location through a link to its server's socket. The new server loads beside the old one, and
moves the link early in a minute. The old one finishes its ticks and runs, so a reload interrupts nothing.
`dagster code-server start` does the same through a proxy, at twice the start-up and thrice the idle CPU.
"""

import os
import time
from pathlib import Path
from threading import Thread
from uuid import uuid4

from fsc_orchestration.defs.internals import processes as dagster
from fsc_orchestration.defs.internals.location import SLOWEST_LOAD_SECONDS
from fsc_orchestration.defs.reloading import RELOAD_FILE_VARIABLE, seconds_until_quiet
from fsc_orchestration.defs.ticks import TICKS_FOLDER_VARIABLE
from fsc_orchestration.serve.logs import say
from fsc_orchestration.serve.supervisor import HUNG, HUNG_AFTER_SECONDS

_PING_EVERY_SECONDS = 5


def run_code_server(link: Path) -> None:
    """Serve the location that `link` is named after."""
    socket = link.with_suffix(f".{os.getpid()}")
    socket.unlink(missing_ok=True)
    os.environ[RELOAD_FILE_VARIABLE] = str(link.with_suffix(".reload"))
    os.environ[TICKS_FOLDER_VARIABLE] = str(link.parent)
    Thread(target=_take_over_and_watch, args=(link, socket), daemon=True).start()
    dagster.run_code_server(f"fsc_orchestration.defs.{link.name}.definitions", link.name, socket)


def take_reload_request(link: Path) -> bool:
    try:
        link.with_suffix(".reload").unlink()
    except FileNotFoundError:
        return False
    return True


def move_link(link: Path, target: Path) -> None:
    (draft := link.with_name(f"{link.name}.{uuid4().hex}")).symlink_to(target)
    draft.replace(link)


def wait_for_socket(socket: Path, until: float) -> None:
    while not socket.exists() and time.monotonic() < until:
        time.sleep(0.05)


def _is_serving(socket: Path) -> bool:
    try:
        dagster.ping_code_server(socket, _PING_EVERY_SECONDS)
    except Exception:
        return False
    return True


def _take_over_and_watch(link: Path, socket: Path) -> None:
    try:
        wait_for_socket(socket, until=time.monotonic() + SLOWEST_LOAD_SECONDS)
        previous = link.readlink() if link.is_symlink() else socket
        while previous != socket and seconds_until_quiet(time.time()) and _is_serving(previous):
            time.sleep(1)
        move_link(link, socket)
        # Time for a call that has just been sent the old way to arrive.
        time.sleep(_PING_EVERY_SECONDS)
        if previous != socket:
            dagster.stop_when_idle(previous)
        while link.readlink() == socket:
            dagster.ping_code_server(link, HUNG_AFTER_SECONDS)
            time.sleep(_PING_EVERY_SECONDS)
    except Exception as error:
        say(f"The {link.name} code server cannot be used. {error}", "ERROR")
        os._exit(HUNG if isinstance(error, TimeoutError) else 1)  # The supervisor starts another.
