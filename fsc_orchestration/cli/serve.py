"""`fsc dev` and `fsc serve`: check what can be checked, say how things stand, and hand over to Dagster."""

import os
import socket
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import closing
from ipaddress import ip_address
from typing import Annotated, NoReturn

import typer

from fsc_orchestration.alerts.delivery import routing_gaps
from fsc_orchestration.cli.output import plain
from fsc_orchestration.config import Config, current_config, find_config
from fsc_orchestration.demo.layout import demo_notices, lay_out_demo
from fsc_orchestration.errors import UserError
from fsc_orchestration.github.auth import missing_credentials
from fsc_orchestration.ledger.address import leave_address, refuse_second_ledger
from fsc_orchestration.ledger.database import LedgerError, open_ledger
from fsc_orchestration.ledger.pauses import check_start_variable
from fsc_orchestration.links import HAS_BOARD, HEALTH_PATH, board_path
from fsc_orchestration.serve.logs import formatted_output, say, wants_json
from fsc_orchestration.serve.roles import Role
from fsc_orchestration.serve.watchdog import alert_on_failed_start

LOOPBACK = "127.0.0.1"
Port = Annotated[int, typer.Option(min=1, max=65_535, help="The UI's port.")]
Host = Annotated[
    str, typer.Option(help="The address to listen on. Beyond loopback, a UI needs a proxy or --read-only.")
]
ReadOnly = Annotated[bool, typer.Option("--read-only", help="Let the UI change nothing.")]

_NO_TELEMETRY = {"DAGSTER_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}


def dev(port: Port = 3000) -> None:
    """Run Dagster's UI and daemon on this machine. Without an fsc.toml, run the demo."""
    with formatted_output(os.environ):
        if find_config() is None:
            lay_out_demo()
        _prepare(config := current_config(), Role.ALL, LOOPBACK, port)
    _hand_over(config, [Role.ALL, LOOPBACK, str(port)])


def serve(
    host: Host = LOOPBACK,
    port: Port = 3000,
    read_only: ReadOnly = False,
    role: Annotated[Role, typer.Option(help="Run only the scheduler, or only the UI.")] = Role.ALL,
) -> None:
    """Run in production. As `dev`, but it never falls back to the demo."""
    with formatted_output(os.environ):
        if find_config() is None:
            raise UserError("There is no fsc.toml here. Write one, or set FSC_CONFIG.")
        config = current_config()
        if role is not Role.SCHEDULER:
            refuse_open_ui(config, host, read_only=read_only)
        try:
            _prepare(config, role, host, port)
        except LedgerError as error:
            if role is not Role.UI:
                alert_on_failed_start(config, error)
            raise
    _hand_over(config, [role, host, str(port), *(["--read-only"] if read_only else [])])


def refuse_open_ui(config: Config, host: str, *, read_only: bool) -> None:
    if not (read_only or config.ui.proxy_networks or _is_loopback(host)):
        raise UserError(
            f'On "{host}", whoever reaches this machine could run and pause workflows, since the UI has no'
            " login. Put a proxy with a login in front, and list its address as proxies under [ui] in"
            " fsc.toml. Or add --read-only, or leave --host out."
        )


def check_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else "No such address"
        raise UserError(
            f"The UI cannot listen on {host}:{port}: {why}. Choose another with --port."
        ) from None


def announce(text: str) -> None:
    say(plain(text)) if wants_json() else print(plain(text), flush=True)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _prepare(config: Config, role: Role, host: str, port: int) -> None:
    check_port(host, port)
    refuse_second_ledger(config)
    with closing(open_ledger(config, takes_over=role is not Role.UI)) as ledger, ledger.read() as db:
        if role is not Role.UI:
            check_start_variable(db, config.start_on)
    for notice in _notices(config) if role is not Role.UI else ():
        announce(notice)
    if role is Role.SCHEDULER:
        announce(f"Its health will be at http://{host}:{port}{HEALTH_PATH}. Ctrl-C stops everything.")
    else:
        announce(f"The board will be at http://{host}:{port}{board_path()} in a few seconds.")
        announce(f"Dagster's UI will be at http://{host}:{port}. Ctrl-C stops everything.")


def _hand_over(config: Config, arguments: list[str]) -> NoReturn:
    # Our own dbt is found even when this environment has not been activated.
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])
    command = ["-P", "-m", "fsc_orchestration.serve", *arguments]
    # Each round reads every asset's record, so a fleet gets fewer. Dagster reads this as it is imported.
    tuning = {"FRESHNESS_DAEMON_INTERVAL_SECONDS": str(30 * max(len(config.repos), 1))}
    # Or glibc spreads our threads over many heaps, each of which keeps the most that it has ever held.
    tuning["MALLOC_ARENA_MAX"] = "1"
    os.execve(
        sys.executable,
        [sys.executable, *command],
        tuning | dict(os.environ) | _NO_TELEMETRY | {"PATH": path, HAS_BOARD: "1"},
    )


def _notices(config: Config) -> Iterator[str]:
    if config.is_demo:
        yield from demo_notices(config)
    else:
        yield f"Settings: {config.file}. Repos: {len(config.repos)}."
        if why := missing_credentials(config):
            yield f"{why} Until then, nothing that needs it can be dispatched."
        if not leave_address(config):
            yield (
                "A shell without this FSC_HOME will not find this ledger, since fsc.toml's folder cannot be"
                f' written. Add home = "{config.home}" under [ledger] in fsc.toml.'
            )
        if not config.start_on:
            yield (
                "Schedules start switched off. Turn them on in the UI, with `fsc resume '*'`,"
                " or by setting START_GHA_TASKS=true."
            )
    yield from routing_gaps(config)
    yield f"State is kept in {config.home}."
