"""Many schedules due at once: ours beside stock Dagster and Airflow."""

import argparse
import math
from datetime import timedelta
from statistics import median

from benchmarks.dbt_fleet import break_manifest, write_manifests
from benchmarks.fleet import OWNER, Row
from benchmarks.measure import REPLY_SECONDS, measure_burst, wait_until
from benchmarks.peers import airflow3, stock_dagster
from benchmarks.scheduler import print_figures, scheduler
from fsc_orchestration.config import GitHubSettings
from fsc_orchestration.times import utc_now

_SCHEDULES_A_REPO = 12


def our_bursts(count, repeats=3, *, settings="", arrange=None):
    """Measure that many minutes in a row, after one that warms up."""
    rows = [Row(f"{OWNER}/repo{n // _SCHEDULES_A_REPO}", f"job_{n}", "* * * * *") for n in range(count)]
    with scheduler(rows, settings=settings, arrange=arrange) as ours:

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


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["20", "50", "airflow", "stock", "dbt", "500"])
    for part in parser.parse_args(arguments).parts:
        if peer := {"airflow": airflow3, "stock": stock_dagster}.get(part):
            print_figures({f"{part}, 50 at once": describe([peer.burst(50)])})
            continue
        if part == "dbt":
            beside = our_bursts(50, arrange=add_manifests)
            print_figures({"ours, 50 at once, beside 12,000 models": describe(beside)})
            continue
        count, usual = int(part), GitHubSettings()
        settings = "[github]\ndispatches_per_minute = 0" if count > usual.dispatches_per_minute else ""
        limit = (math.ceil(count / usual.max_in_flight) - 1) * REPLY_SECONDS
        figures = {f"ours, {count} at once": describe(our_bursts(count, settings=settings))}
        print_figures(figures | {"the limit that replies and requests in flight set": f"{limit:.2f} s"})


if __name__ == "__main__":
    main()
