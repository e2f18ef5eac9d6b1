"""`fsc board`: the board without Dagster's UI."""

from typing import Annotated

import typer

from fsc_orchestration.cli.serve import LOOPBACK, Host, Port, ReadOnly, check_port
from fsc_orchestration.errors import UserError
from fsc_orchestration.links import board_path


def board(
    host: Host = LOOPBACK,
    port: Port = 3001,
    read_only: ReadOnly = False,
    dagster_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Your own Dagster's UI, for the board to link to.")
    ] = None,
) -> None:
    """Serve the board alone, beside a Dagster of your own. `dev` and `serve` already have it."""
    import uvicorn

    from fsc_orchestration.board.app import Board
    from fsc_orchestration.board.service import Service
    from fsc_orchestration.cli.service import open_service
    from fsc_orchestration.dispatch.csv_sync import known_schedules
    from fsc_orchestration.ledger.database import time_out_silent_connections
    from fsc_orchestration.serve.ui_guard import UiGuard

    if dagster_url and not dagster_url.startswith(("http://", "https://")):
        raise UserError("--dagster-url: write a whole address, such as https://dagster.example.com.")
    check_port(host, port)
    config, ledger = open_service()
    known_schedules(ledger, config)
    time_out_silent_connections()
    service = Service(lambda: (config, ledger))
    service.keep_current()
    app = Board(service, read_only=read_only, dagster_url=dagster_url)
    print(
        f"The board will be at http://{host}:{port}{board_path()} in a moment. Ctrl-C stops it.", flush=True
    )
    guarded = UiGuard(app, hosts=config.ui.hosts, listening_on=host)
    uvicorn.run(guarded, host=host, port=port, log_level="warning", lifespan="off", ws="none")
