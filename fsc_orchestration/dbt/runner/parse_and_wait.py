"""A program that is dbt, but parses first and then waits for a line: `python parse_and_wait.py PARSE DBT...`.

PARSE is a `dbt parse` command as a JSON list, which is empty if only the imports may be done ahead.
It runs on the repo's own Python, so it imports nothing of ours and keeps to the syntax of 3.8.
"""

import gc
import io
import json
import os
import signal
import sys
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any

# What a template can learn from these differs between `dbt parse` now and the command itself later.
_VOLATILE = {"run_started_at", "modules", "flags", "invocation_args_dict"}
_IMPORTED_LATE = ("dbt.task.build", "agate")


class _NotYet(BaseException):
    """No `except Exception` in an adapter may swallow it."""


def _refuse_to_connect(event: Any) -> None:
    # dbt stubs most of an adapter's methods while it parses, but not all.
    if event.info.name == "NewConnectionOpening":
        raise _NotYet


def _parse(words: list[str]) -> Any:
    """Return the manifest, or None if the command must parse for itself."""
    from dbt.cli.main import dbtRunner
    from jinja2.runtime import Context

    saved = Path(os.environ["DBT_TARGET_PATH"], "partial_parse.msgpack")
    before = saved.read_bytes() if saved.exists() else None
    names, resolve = set(), Context.resolve_or_missing

    def note(context: Context, name: str) -> Any:
        names.add(name)
        return resolve(context, name)

    Context.resolve_or_missing = note  # type: ignore[method-assign, assignment]
    with redirect_stdout(io.StringIO()) as warnings:
        parsed = dbtRunner(callbacks=[_refuse_to_connect]).invoke(words)
    Context.resolve_or_missing = resolve  # type: ignore[method-assign]
    if parsed.success and not names & _VOLATILE:
        sys.stdout.write(warnings.getvalue())
        return parsed.result
    # Or the command would find this parse's results there, and keep them.
    if before:
        saved.write_bytes(before)
    elif saved.exists():
        saved.unlink()
    return None


def _wait() -> None:
    if not sys.stdin.readline():
        sys.exit(1)


def main() -> None:
    parse_words, sys.argv = json.loads(sys.argv[1]), sys.argv[2:]
    sys.path[0] = str(Path(sys.argv[0]).parent)
    # dbtRunner would take an interrupt for a failed parse, and the command would then start after all.
    on_interrupt = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        from dbt.cli.main import cli, dbtRunner  # noqa: F401

        for name in _IMPORTED_LATE:
            import_module(name)
    except ImportError:  # It is older than 1.5, or not written in Python.
        _wait()
        os.execv(sys.argv[0], sys.argv)
    manifest = _parse(parse_words) if parse_words else None
    gc.collect()
    gc.freeze()  # Or a collection over the whole manifest could come before the first model.
    _wait()
    signal.signal(signal.SIGINT, on_interrupt)
    # A second invocation, so that `run_started_at` is now. dbtRunner hands over a manifest in the same way.
    cli(obj={"manifest": manifest})


if __name__ == "__main__":
    main()
