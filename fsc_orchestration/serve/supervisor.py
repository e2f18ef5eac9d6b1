"""Keeping a few processes running: restart one that dies or hangs, and leave none behind however we end."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from ctypes import c_bool
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from threading import Thread
from types import FrameType

from fsc_orchestration.serve.logs import say

HUNG_AFTER_SECONDS = 30
HUNG = 75
"""The exit code of a process that found a part of itself hung."""

_GRACE_SECONDS = 3
_LONGEST_PAUSE_SECONDS = 30
# Forked processes share the memory of what is already imported. On macOS, forking is not safe.
_PROCESSES = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass
class _Child:
    name: str
    main: Callable[[], None]
    pulse: c_bool = field(default_factory=lambda: _PROCESSES.RawValue(c_bool))
    """The process sets it twice a second, and the supervisor clears it."""
    process: BaseProcess | None = None
    # Counted in polls and not by a clock, so that a pause of the whole machine is nobody's hang.
    age: int = 0
    silent_for: int = 0
    starts_in: int = 0
    next_pause: int = 1

    def failure(self) -> str | None:
        """Call this once a poll."""
        self.silent_for = 0 if self.pulse.value else self.silent_for + 1
        self.pulse.value = False
        code = self.process.exitcode if self.process else None
        if self.silent_for >= HUNG_AFTER_SECONDS or code == HUNG:
            return "stopped answering"
        return None if code is None else "ended"


class Supervisor:
    """Runs each function in a process of its own. Call `poll` once a second, inside a `with` block."""

    def __init__(self, mains: Mapping[str, Callable[[], None]], clean_up: Callable[[], None]) -> None:
        self._children = {name: _Child(name, main) for name, main in mains.items()}
        self._predecessors: list[_Child] = []
        self._clean_up = clean_up
        self._lifeline, self._held = multiprocessing.Pipe(duplex=False)
        self.failures: dict[str, str] = {}
        """What last went wrong with each process that has not run for a minute since."""

    def __enter__(self) -> Supervisor:
        self._handlers = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
        for number, handler in self._handlers.items():
            if (number, handler) != (signal.SIGHUP, signal.SIG_IGN):  # That is how nohup asks us to stay.
                signal.signal(number, _on_stop_signal)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        if isinstance(error, KeyboardInterrupt):
            say(f"Stopping, on {error}.")
        # The last to start stops first, so that none sees what it relies on disappear.
        started = (*self._predecessors, *self._children.values())
        _stop([child.process for child in reversed(started) if child.process])
        self._clean_up()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        return isinstance(error, KeyboardInterrupt)

    def poll(self) -> None:
        for old in list(self._predecessors):
            if old.process and old.failure():
                _kill(old.process)
                self._predecessors.remove(old)
        for child in self._children.values():
            if child.process:
                self._check(child)
            elif child.starts_in:
                child.starts_in -= 1
            else:
                self._start(child)

    def restart(self, name: str) -> None:
        """Replace a process that has not failed."""
        child = self._children[name]
        if child.process:
            _kill(child.process)
            child.process = None

    def start_successor(self, name: str) -> None:
        """Start another process beside this one, which is left to end by itself unless it hangs."""
        old = self._children[name]
        if old.process:
            self._predecessors.append(old)
            self._children[name] = _Child(name, old.main)

    def _start(self, child: _Child) -> None:
        arguments = child.main, child.pulse, self._lifeline, self._held, self._clean_up
        process = _PROCESSES.Process(target=_run, args=arguments)
        process.start()
        child.process, child.age, child.silent_for = process, 0, 0
        say(f"The {child.name} is process {process.pid}.")

    def _check(self, child: _Child) -> None:
        child.age += 1
        if failure := child.failure():
            self._start_again(child, failure)
        elif child.age >= 2 * _LONGEST_PAUSE_SECONDS:
            child.next_pause = 1
            self.failures.pop(child.name, None)

    def _start_again(self, child: _Child, failure: str) -> None:
        self.restart(child.name)
        self.failures[child.name] = failure
        say(f"The {child.name} {failure}. It starts again in {child.next_pause} s.", "ERROR")
        child.starts_in = child.next_pause - 1
        child.next_pause = min(child.next_pause * 2, _LONGEST_PAUSE_SECONDS)


def _on_stop_signal(number: int, _frame: FrameType | None) -> None:
    raise KeyboardInterrupt(signal.Signals(number).name)


def _run(
    main: Callable[[], None],
    pulse: c_bool,
    lifeline: Connection,
    held: Connection,
    clean_up: Callable[[], None],
) -> None:
    def pulse_until_the_supervisor_dies() -> None:
        while not lifeline.poll(0.5):
            pulse.value = True
        clean_up()
        os.killpg(0, signal.SIGKILL)

    # A group of its own, so that whatever it starts can be ended with it.
    os.setsid()
    held.close()
    Thread(target=pulse_until_the_supervisor_dies, daemon=True).start()
    with suppress(KeyboardInterrupt):
        main()


def _stop(processes: list[BaseProcess]) -> None:
    for process in processes:
        _signal_group(process, signal.SIGINT)
    deadline = time.monotonic() + _GRACE_SECONDS
    for process in processes:
        process.join(max(0, deadline - time.monotonic()))
    for process in processes:
        _kill(process)


def _kill(process: BaseProcess) -> None:
    _signal_group(process, signal.SIGKILL)
    process.kill()
    process.join()


def _signal_group(process: BaseProcess, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid or 0, number)
