"""fsc metrics"""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

import typer

from fsc_orchestration.cli.output import JsonFlag, print_json
from fsc_orchestration.cli.status import ledger_to_report_on
from fsc_orchestration.errors import UserError
from fsc_orchestration.health.metrics import Gauge, open_metrics, read_gauges
from fsc_orchestration.ledger.database import LedgerError
from fsc_orchestration.times import utc_now

_OPEN_METRICS = "application/openmetrics-text; version=1.0.0; charset=utf-8"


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
        sys.stdout.buffer.write(open_metrics(read()))


def _serve(host: str, port: int, read: Callable[[], list[Gauge]]) -> None:
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            try:
                body = open_metrics(read())
            except LedgerError as error:
                print(error, file=sys.stderr)
                self.send_error(503, "The ledger cannot be read")
                return
            self.send_response(200)
            self.send_header("Content-Type", _OPEN_METRICS)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """A line for every scrape would bury the errors."""

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Check --host and --port."
        ) from None
    print(f"Serving metrics at http://{host}:{server.server_port}/metrics", flush=True)
    with server, suppress(KeyboardInterrupt):
        server.serve_forever()
