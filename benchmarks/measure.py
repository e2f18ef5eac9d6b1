"""What a burst costs a scheduler: time at the stand-in, and the CPU and memory of its processes."""

import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from threading import Event, Thread

import psutil

from fsc_orchestration.testing.github import FakeGitHub
from fsc_orchestration.times import utc_now

REPLY_SECONDS = 0.15
# Reading PSS walks every page table, so sampling faster would slow what is being measured.
SAMPLE_SECONDS = 1.0
# The meters start this early, to count the work of a scheduler that prepares for a slot.
LEAD = timedelta(seconds=2)


@dataclass(frozen=True)
class Burst:
    count: int
    seconds: float
    """From the due instant until the last dispatch reached the stand-in."""
    cpu_per_dispatch: float
    """Seconds, until the scheduler had recorded every dispatch as finished."""
    peak_pss_mib: float


@dataclass
class Peak:
    mib: float = 0.0


def process_tree(roots: Sequence[int]) -> list[psutil.Process]:
    parents = [psutil.Process(pid) for pid in roots]
    return [process for parent in parents for process in (parent, *parent.children(recursive=True))]


def cpu_seconds(roots: Sequence[int]) -> float:
    """All that these processes and their descendants have used, including children that have been reaped."""
    while True:
        processes = process_tree(roots)
        # A child reaped in mid-count would be counted twice or not at all, so count again.
        with suppress(psutil.NoSuchProcess):
            times = [process.cpu_times() for process in processes]
            if all(process.is_running() for process in processes):
                return float(sum(t.user + t.system + t.children_user + t.children_system for t in times))


def pss_mib(roots: Sequence[int]) -> float:
    """Proportional set size: a page that several processes share is divided among them. Linux only."""
    total = 0
    for process in process_tree(roots):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 2**20


@contextmanager
def peak_pss(roots: Sequence[int]) -> Iterator[Peak]:
    """Sample in the background, and at both ends."""
    peak, stop = Peak(pss_mib(roots)), Event()

    def sample() -> None:
        while not stop.wait(SAMPLE_SECONDS):
            peak.mib = max(peak.mib, pss_mib(roots))

    sampler = Thread(target=sample, name="pss-sampler", daemon=True)
    sampler.start()
    try:
        yield peak
    finally:
        stop.set()
        sampler.join()
    peak.mib = max(peak.mib, pss_mib(roots))


def wait_until(condition: Callable[[], object], what: str, seconds: float, every: float = 0.25) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds:.0f} s for {what}.")
        time.sleep(every)


def most_in_a_minute(instants: Iterable[datetime]) -> int:
    ordered = sorted(instants)
    return max(bisect_left(ordered, at + timedelta(minutes=1)) - number for number, at in enumerate(ordered))


def arrivals(github: FakeGitHub, since: datetime) -> list[datetime]:
    return [request.at for request in github.requests if request.is_dispatch and request.at >= since]


def measure_burst(
    github: FakeGitHub,
    roots: Sequence[int],
    *,
    count: int,
    due_at: datetime,
    finished: Callable[[], object],
    timeout: float = 600,
) -> Burst:
    """Wait for `count` dispatches due at `due_at`, and then for `finished`, with the meters running."""
    start = due_at - LEAD
    if utc_now() > start:
        raise TimeoutError("The burst came due before the scheduler was ready for it.")
    time.sleep(max(0.0, (start - utc_now()).total_seconds()))
    with peak_pss(roots) as peak:
        cpu_before = cpu_seconds(roots)
        wait_until(lambda: len(arrivals(github, start)) >= count, f"{count} dispatches", timeout)
        wait_until(finished, "the scheduler to finish its runs", timeout)
        cpu = cpu_seconds(roots) - cpu_before
    arrived = arrivals(github, start)
    if len(arrived) != count or min(arrived) < due_at:
        raise RuntimeError(
            f"Expected {count} dispatches from {due_at}; {len(arrived)} came from {min(arrived)}."
        )
    return Burst(count, (max(arrived) - due_at).total_seconds(), cpu / count, peak.mib)
