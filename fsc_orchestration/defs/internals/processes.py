"""Dagster's code server, webserver and daemon, each as a function to call in a process of its own."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

# Imported once, before the processes fork, so that they start sooner and share the memory.
import dagster_webserver.cli
from dagster import DagsterInstance
from dagster._cli.api import grpc_command
from dagster._core.errors import DagsterUserCodeProcessError
from dagster._core.workspace.load_target import WorkspaceFileTarget
from dagster._daemon import controller
from dagster._grpc import server_watcher

from fsc_orchestration.defs.internals.instance import keep_connections
from fsc_orchestration.ledger.database import LedgerError

_WATCH_EVERY_SECONDS = 3


def run_code_server(module: str, location: str, socket: Path) -> None:
    socket.unlink(missing_ok=True)
    target = ["--module-name", module, "--location-name", location, "--empty-working-directory"]
    # Enough workers for every sensor and schedule thread, and for the UI.
    options = ["--socket", str(socket), "--max-workers", "24", "--log-level", "warning"]
    grpc_command.main([*target, *options, "--use-python-environment-entry-point"], standalone_mode=False)


def run_webserver(workspace: Path, options: Sequence[str]) -> None:
    server_watcher.WATCH_INTERVAL = _WATCH_EVERY_SECONDS
    arguments = ["--workspace", str(workspace), "--dagster-log-level", "warning", *options]
    dagster_webserver.cli.dagster_webserver.main(arguments, standalone_mode=False)


def run_daemon(workspace: Path) -> None:
    server_watcher.WATCH_INTERVAL = _WATCH_EVERY_SECONDS
    # Our code servers announce their changes, so fetching every definition each minute is wasted work.
    controller.RELOAD_WORKSPACE_INTERVAL = math.inf  # type: ignore[assignment]
    target = WorkspaceFileTarget(paths=[str(workspace)])
    with (
        keep_connections(DagsterInstance.get()) as instance,
        controller.daemon_controller_from_instance(instance, target, log_level="warning") as daemon,
    ):
        logging.getLogger("dagster.daemon.SensorDaemon").addFilter(_in_one_line)
        daemon.check_daemon_loop()


def _in_one_line(record: logging.LogRecord) -> bool:
    """A full disk or a locked ledger needs its message, not the two tracebacks that Dagster logs for it."""
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, DagsterUserCodeProcessError):
        cause = error.user_code_process_error_infos[0].cause
        if cause and cause.cls_name == LedgerError.__name__:
            is_first = record.getMessage().startswith("Sensor tick")
            record.msg, record.args, record.exc_info = cause.message.partition(": ")[2].strip(), (), None
            return is_first
    return True
