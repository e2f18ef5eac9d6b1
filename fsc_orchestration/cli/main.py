"""The entry point: finds the command, and turns people's mistakes into plain messages."""

import atexit
import gc
import os
import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

from fsc_orchestration.errors import UserError

# Only the called command's module is imported, which keeps start-up short.
_MODULES = {
    "dev": "serve",
    "serve": "serve",
    "board": "board",
    "check": "check",
    "plan": "plan",
    "status": "status",
    "models": "models",
    "history": "history",
    "logs": "logs",
    "report": "report",
    "pause": "pause",
    "resume": "pause",
    "run": "run",
    "cancel": "run",
    "backfill": "backfill",
    "audit": "audit",
    "migrate": "migrate",
    "prepare": "prepare",
    "metrics": "metrics",
    "copy-ledger": "copy_ledger",
    "generate-model": "generate_model",
}


def _show_version(asked: bool) -> None:
    if asked:
        print(version("fsc-orchestration"))
        raise typer.Exit


def _root(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Run GitHub workflows on time, and know when they fail."""


def main() -> None:
    # Collecting among a command's imports, and again as it exits, would take a fifth of its time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_root)
    # A shell that asks for completions passes the command line in one of these.
    typed = os.environ.get("COMP_WORDS") or os.environ.get("_TYPER_COMPLETE_ARGS")
    words = typed.split() if typed and "_FSC_COMPLETE" in os.environ else sys.argv
    for name in [word for word in words[1:2] if word in _MODULES] or _MODULES:
        module = import_module(f"fsc_orchestration.cli.{_MODULES[name]}")
        app.command(name)(getattr(module, name.replace("-", "_")))
    try:
        app(prog_name="fsc")
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(1)
