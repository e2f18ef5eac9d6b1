"""Many schedules due at once: ours beside stock Dagster and Airflow."""

import argparse
import math
import time
from collections import defaultdict
from datetime import timedelta
from statistics import median

from benchmarks import fleet
from benchmarks.at_rest import in_another_month
from benchmarks.dbt_fleet import break_manifest, write_manifests
from benchmarks.fleet import OWNER, Row
from benchmarks.measure import REPLY_SECONDS, arrivals, measure_burst, peak_pss, wait_until
from benchmarks.peers import airflow3, stock_dagster
from benchmarks.scheduler import print_figures, scheduler
from fsc_orchestration.config import GitHubSettings
from fsc_orchestration.times import utc_now
from tests.product.harness import CSV
from tests.servers import Proxy, postgres

_SCHEDULES_A_REPO = 12


def our_bursts(count, repeats=3, *, settings="", arrange=None):
    with scheduler(_due_every_minute(count), settings=settings, arrange=arrange) as ours:
        return _measure(ours, count, repeats)


def _due_every_minute(count):
    return [Row(f"{OWNER}/repo{n // _SCHEDULES_A_REPO}", f"job_{n}", "* * * * *") for n in range(count)]


def _measure(ours, count, repeats):
    """Measure that many minutes in a row, after one that warms up."""

    def all_mirrored():
        return ours.ended_dagster_runs() == len(ours.github.runs()) >= count

    wait_until(all_mirrored, "the warm-up", 300)
    bursts = []
    for _ in range(repeats):
        due_at = (utc_now() + timedelta(seconds=63)).replace(second=0, microsecond=0)
        bursts.append(
            measure_burst(ours.github, ours.pids, count=count, due_at=due_at, finished=all_mirrored)
        )
    return bursts


def describe_reloads(count, minutes=5):
    """Bursts beside the idle fleet, one of whose CSVs changes so often that it reloads whenever it can."""
    idle = [in_another_month(row) for row in fleet.generate()]
    # Or the slots caught up at the start would use up the pace of the first minute.
    unpaced = "[github]\ndispatches_per_minute = 0"
    with scheduler(_due_every_minute(count) + idle, settings=unpaced) as ours, peak_pss(ours.pids) as peak:
        csv = ours.product.folder / idle[0].repo.partition("/")[2] / CSV
        rows, servers = csv.read_text(), set()
        first = (utc_now() + timedelta(seconds=90)).replace(second=0, microsecond=0)
        while utc_now() < first + timedelta(minutes=minutes, seconds=-30):
            (draft := csv.with_suffix(".new")).write_text(
                f"{rows}{idle[0].workflow},{utc_now().second} 0 29 2 *\n"
            )
            draft.replace(csv)
            servers.add(ours.product.process_of("scheduler code server").pid)
            time.sleep(7)
        lags = defaultdict(list)
        for at in arrivals(ours.github, first):
            lags[at.minute].append(at.second + at.microsecond / 1e6)
        failed_ticks = ours.failed_ticks()
    if [len(each) for each in lags.values()] != [count] * minutes:
        raise RuntimeError(f"Expected {count} dispatches a minute, and got {[*map(len, lags.values())]}.")
    seconds = ", ".join(f"{max(each):.3f}" for each in lags.values())
    return (
        f"last after {seconds} s; {len(servers) - 1} reloads; {failed_ticks} failed ticks; {peak.mib:.0f} MiB"
    )


def add_manifests(folder):
    """12,000 models over the repos but one, whose manifest is cut short."""
    *whole, broken = sorted(folder.glob("repo*"))
    write_manifests(whole)
    write_manifests([broken], models=100, tests=100)
    break_manifest(broken)


def describe(bursts):
    seconds = ", ".join(f"{burst.seconds:.3f}" for burst in bursts)
    cpu = median(burst.cpu_per_dispatch for burst in bursts)
    return f"last after {seconds} s; {cpu:.3f} s of CPU a run; {max(b.peak_pss_mib for b in bursts):.0f} MiB"


def describe_ours(count, *, arrange=None, **github):
    settings = "\n".join(["[github]", *(f"{name} = {value}" for name, value in github.items())])
    bursts = our_bursts(count, settings=settings, arrange=arrange)
    floor = (math.ceil(count / GitHubSettings(**github).max_in_flight) - 1) * REPLY_SECONDS
    return f"{describe(bursts)}; replies and requests in flight allow {floor:.2f} s"


def describe_on_postgres(count, repeats=3):
    """With 5 ms added to each round trip, as for a database in another zone."""
    with (
        postgres() as server,
        Proxy(server.url, delay=0.005) as proxy,
        scheduler(_due_every_minute(count), database=server.url, FSC_DATABASE_URL=proxy.url) as ours,
    ):
        return describe(_measure(ours, count, repeats))


PARTS = {
    "20": lambda: describe_ours(20),
    "50": lambda: describe_ours(50),
    "50-wide": lambda: describe_ours(50, max_in_flight=32),  # As many as Airflow has workers.
    "50-dbt": lambda: describe_ours(50, arrange=add_manifests),
    "50-postgres": lambda: describe_on_postgres(50),
    "50-reload": lambda: describe_reloads(50),
    "50-airflow": lambda: describe([airflow3.burst(50)]),
    "50-stock": lambda: describe([stock_dagster.burst(50)]),
    "500": lambda: describe_ours(500, dispatches_per_minute=0),
}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", default=PARTS, help=", ".join(PARTS))
    for part in parser.parse_args(arguments).parts:
        print_figures({part: PARTS[part]()})


if __name__ == "__main__":
    main()
