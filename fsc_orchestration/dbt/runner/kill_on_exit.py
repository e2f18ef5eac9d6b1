"""A program that stops a process once its own standard input closes: `python kill_on_exit.py PID`.

The input closes when whoever started it says so, or dies. So a killed worker leaves no dbt running.
"""

import os
import signal
import sys
import time
from contextlib import suppress

# dbt needs this long to cancel its queries in the warehouse.
_SECONDS_TO_STOP = 20


def stop_when_told(pid: int) -> None:
    sys.stdin.read()
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGINT)
        deadline = time.monotonic() + _SECONDS_TO_STOP
        while time.monotonic() < deadline:
            time.sleep(0.1)
            os.kill(pid, 0)
        os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    stop_when_told(int(sys.argv[1]))
