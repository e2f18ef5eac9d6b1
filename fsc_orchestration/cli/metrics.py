"""fsc metrics"""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

import typer

from fsc_orchestration.cli.output import JsonFlag, print_json
from fsc_orchestration.cli.status import ledger_to_report_on
from fsc_orchestration.errors import UserError
from fsc_orchestration.health.metrics import Gauge, healthy_gauge, read_gauges, registry_of
from fsc_orchestration.ledger.database import LedgerError
from fsc_orchestration.times import utc_now


def metrics(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Serve them on this port, in place of printing them.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to serve on.")] = "127.0.0.1",
    as_json: JsonFlag = False,
) -> None:
    """Print or serve lag, outcomes, incidents and the API budget as OpenMetrics."""
    ledger = ledger_to_report_on()

    def read() -> list[Gauge]:
        with ledger.read() as db:
            return read_gauges(db, utc_now())

    if port is not None:
        _serve(host, port, read)
    elif as_json:
        print_json(read())
    else:
        from prometheus_client.openmetrics.exposition import generate_latest

        sys.stdout.buffer.write(generate_latest(registry_of(read)))  # type: ignore[no-untyped-call]


def _serve(host: str, port: int, read: Callable[[], list[Gauge]]) -> None:
    from prometheus_client import start_http_server

    def read_or_complain() -> list[Gauge]:
        try:
            return read()
        except LedgerError as error:
            print(error, file=sys.stderr)
            return [healthy_gauge(False)]

    try:
        server, thread = start_http_server(port, host, registry_of(read_or_complain))
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Check --host and --port."
        ) from None
    print(f"Serving metrics at http://{host}:{server.server_port}/metrics", flush=True)
    with suppress(KeyboardInterrupt):
        thread.join()
