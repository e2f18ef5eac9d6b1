"""Dagster's code server, webserver and daemon, each as a function to call in a process of its own."""

import gc
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# Imported once, before the processes fork, so that they start sooner and share the memory.
from dagster import DagsterInstance
from dagster._cli.api import grpc_command
from dagster._core.errors import DagsterUserCodeProcessError, DagsterUserCodeUnreachableError
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import WorkspaceFileTarget
from dagster._daemon.controller import daemon_controller_from_instance
from dagster._grpc.client import DagsterGrpcClient
from dagster._utils.log import configure_loggers
from dagster_webserver.app import create_app_from_workspace_process_context
from dagster_webserver.version import __version__
from starlette.types import ASGIApp

from fsc_orchestration.defs.internals.snapshots import share_snapshots_lazily
from fsc_orchestration.defs.internals.storage import keep_connections
from fsc_orchestration.ledger.database import LedgerError

_NEVER_AHEAD_BY_SECONDS = 10


def _prepare() -> None:
    share_snapshots_lazily()
    # Loading makes millions of objects that all live on, and the collector would keep walking them.
    gc.set_threshold(30_000)


def run_code_server(module: str, location: str, socket: Path) -> None:
    """`dagster api grpc`."""
    _prepare()
    target = ["--module-name", module, "--location-name", location, "--empty-working-directory"]
    # Enough workers for every sensor and schedule thread, and for the UI.
    options = ["--socket", str(socket), "--max-workers", "24", "--log-level", "warning"]
    grpc_command.main([*target, *options, "--use-python-environment-entry-point"], standalone_mode=False)


def stop_when_idle(socket: Path) -> None:
    """Ask a code server to exit once its ticks and runs have ended. It may be gone already."""
    with suppress(DagsterUserCodeUnreachableError):
        DagsterGrpcClient(socket=str(socket)).shutdown_server()


def ping_code_server(socket: Path, timeout: int) -> None:
    """Raises TimeoutError if it hangs, and another error if it is gone."""
    asked_at = time.monotonic()
    try:
        DagsterGrpcClient(socket=str(socket)).get_server_id(timeout)
    except DagsterUserCodeUnreachableError as error:
        raise TimeoutError(error) if time.monotonic() - asked_at > timeout - 1 else error from None


@contextmanager
def ui_app(workspace: Path, *, read_only: bool) -> Iterator[ASGIApp]:
    """The app that `dagster-webserver` serves. That command has no way to add middleware."""
    _prepare()
    configure_loggers(log_level="WARNING")
    target = WorkspaceFileTarget(paths=[str(workspace)])
    with (
        keep_connections(DagsterInstance.get()) as instance,
        WorkspaceProcessContext(instance, target, __version__, read_only) as context,
    ):
        yield create_app_from_workspace_process_context(context)


def run_daemon(workspace: Path) -> None:
    """As `dagster-daemon run`, which also fetches every definition each minute, in the dispatcher's way.

    That is not needed here: the daemon notices a code server that has reloaded.
    """
    _prepare()
    target = WorkspaceFileTarget(paths=[str(workspace)])
    with keep_connections(DagsterInstance.get()) as instance:
        clear_future_times(instance, time.time())
        with daemon_controller_from_instance(instance, target, log_level="warning") as daemon:
            logging.getLogger("dagster.daemon.SensorDaemon").addFilter(_in_one_line)
            try:
                while True:
                    time.sleep(5)
                    daemon.check_daemon_threads()
            except KeyboardInterrupt:
                logging.disable()  # The code servers are stopping too, which would fail each tick aloud.
                raise


def clear_future_times(instance: DagsterInstance, now: float) -> None:
    """Undo what a clock that ran ahead has left. Dagster runs no sensor or schedule before its last tick."""
    states, ahead = instance.all_instigator_state(), now + _NEVER_AHEAD_BY_SECONDS

    def future_fields(record: object) -> dict[str, float]:
        times = record._asdict().items() if record else ()  # type: ignore[attr-defined]
        return {name: now for name, at in times if name.endswith("timestamp") and (at or 0) > ahead}

    if not any(future_fields(state.instigator_data) for state in states):
        return
    for state in states:
        for tick in instance.get_ticks(state.instigator_origin_id, state.selector_id, after=ahead):
            data = tick.tick_data
            instance.update_tick(tick._replace(tick_data=data._replace(**future_fields(data))))  # type: ignore[arg-type]
    for state in states:
        if (stored := state.instigator_data) and (fields := future_fields(stored)):
            instance.update_instigator_state(state.with_data(stored._replace(**fields)))  # type: ignore[arg-type]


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
