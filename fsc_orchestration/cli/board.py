"""`fsc board`: the board without Dagster's UI."""

import os
from typing import Annotated

import typer

from fsc_orchestration.cli.serve import LOOPBACK, Host, Port, ReadOnly, announce, check_port, refuse_open_ui
from fsc_orchestration.config import current_config
from fsc_orchestration.errors import UserError
from fsc_orchestration.links import board_path
from fsc_orchestration.serve.logs import formatted_output


def board(
    host: Host = LOOPBACK,
    port: Port = 3001,
    read_only: ReadOnly = False,
    dagster_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Your own Dagster's UI, for the board to link to.")
    ] = None,
) -> None:
    """Serve the board alone, beside a Dagster of your own. `dev` and `serve` already have it."""
    from fsc_orchestration.board.app import Board
    from fsc_orchestration.board.service import Service
    from fsc_orchestration.cli.service import open_service
    from fsc_orchestration.dispatch.csv_sync import known_schedules
    from fsc_orchestration.ledger.database import time_out_silent_connections
    from fsc_orchestration.serve.http import Probe, guarded, listen

    with formatted_output(os.environ):
        if dagster_url and not dagster_url.startswith(("http://", "https://")):
            raise UserError("--dagster-url: write a whole address, such as https://dagster.example.com.")
        refuse_open_ui(current_config(), host, read_only=read_only)
        check_port(host, port)
        config, ledger = open_service()
    with formatted_output(config.env):  # Now with the secrets that came from files.
        known_schedules(ledger, config)
        time_out_silent_connections()
        service = Service(lambda: (config, ledger))
        service.keep_current()
        ui = guarded(Board(service, read_only=read_only, dagster_url=dagster_url), config.ui, host)
        announce(f"The board will be at http://{host}:{port}{board_path()} in a moment. Ctrl-C stops it.")
        listen(Probe(lambda: ledger, ui=ui), host, port)
