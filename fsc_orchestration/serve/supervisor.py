"""Keeping a few processes running, and leaving none behind, however we end."""

import gc
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from threading import Thread

_GRACE_SECONDS = 3
_LONGEST_PAUSE_SECONDS = 30
# At Python's default, a tick's objects grow old, and set off full collections that stop every thread.
_OBJECTS_BETWEEN_COLLECTIONS = 30_000
# Forked processes share the memory of what is already imported. On macOS, forking is not safe.
_PROCESSES = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def supervise(mains: Mapping[str, Callable[[], None]], clean_up: Callable[[], None]) -> None:
    """Run each function in a process, and again when it dies, until we are asked to stop."""
    lifeline, held = multiprocessing.Pipe(duplex=False)
    running: dict[str, tuple[BaseProcess, float]] = {}
    start_at, pause = dict.fromkeys(mains, 0.0), dict.fromkeys(mains, 1.0)
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    gc.freeze()  # Or each process's collector would write to the shared pages, and so copy them.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        while True:
            for name in [name for name, at in start_at.items() if at <= time.monotonic()]:
                process = _PROCESSES.Process(target=_live, args=(mains[name], lifeline, held, clean_up))
                process.start()
                running[name] = process, time.monotonic()
                del start_at[name]
            # With a timeout, because a dead process's own children may hold its sentinel open.
            wait([process.sentinel for process, _ in running.values()], timeout=1)
            for name, (process, since) in list(running.items()):
                if not process.is_alive():
                    _signal_group(running.pop(name)[0], signal.SIGKILL)
                    was_steady = time.monotonic() - since > 2 * _LONGEST_PAUSE_SECONDS
                    pause[name] = 1 if was_steady else min(pause[name] * 2, _LONGEST_PAUSE_SECONDS)
                    start_at[name] = time.monotonic() + pause[name]
                    print(f"The {name} ended. It starts again in {pause[name]:.0f} s.", file=sys.stderr)
    except KeyboardInterrupt:
        pass
    finally:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        _stop([process for process, _ in running.values()])
        clean_up()


def _live(
    main: Callable[[], None], lifeline: Connection, held: Connection, clean_up: Callable[[], None]
) -> None:
    def die_with_the_supervisor() -> None:
        lifeline.poll(None)
        clean_up()
        os.killpg(0, signal.SIGKILL)

    # A group of its own, so that whatever it starts can be ended with it.
    os.setsid()
    held.close()
    Thread(target=die_with_the_supervisor, daemon=True).start()
    with suppress(KeyboardInterrupt):
        main()


def _stop(processes: list[BaseProcess]) -> None:
    for process in processes:
        _signal_group(process, signal.SIGINT)
    deadline = time.monotonic() + _GRACE_SECONDS
    for process in processes:
        process.join(max(0, deadline - time.monotonic()))
    for process in processes:
        _signal_group(process, signal.SIGKILL)
        process.kill()
        process.join()


def _signal_group(process: BaseProcess, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid or 0, number)
