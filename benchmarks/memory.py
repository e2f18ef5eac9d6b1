"""Whether memory levels off: the real `fsc dev`, through very many short runs."""

import argparse
import time
from random import Random

import psutil

from benchmarks.fleet import OWNER, Row
from benchmarks.measure import process_tree, pss_mib
from benchmarks.scheduler import scheduler
from fsc_orchestration.testing.github import Outcome

_SETTINGS = '[github]\ndispatches_per_minute = 0\n\n[retention]\ndagster = "1d"\nledger = "1d"'
_SCHEDULES_A_REPO = 20


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20_000)
    parser.add_argument("--a-minute", type=int, default=500)
    options, random = parser.parse_args(arguments), Random(0)
    rows = [
        Row(f"{OWNER}/repo{n // _SCHEDULES_A_REPO}", f"job_{n}", "* * * * *") for n in range(options.a_minute)
    ]

    def outcome(run_number, attempt):
        return Outcome("failure" if random.random() < 0.02 else "success", duration=random.uniform(2, 20))

    with scheduler(rows, settings=_SETTINGS, script=outcome) as ours:
        ours.github.hourly_limit = None
        print("| runs shown in Dagster | PSS, MiB | of each process, oldest first |\n|---|---|---|")
        while True:
            time.sleep(120 - (time.time() - 50) % 60)
            shown = ours.ended_dagster_runs()
            each = sorted(process_tree(ours.pids), key=psutil.Process.create_time)
            sizes = ", ".join(f"{process.memory_full_info().pss / 2**20:.0f}" for process in each)
            print(f"| {shown:,} | {pss_mib(ours.pids):.0f} | {sizes} |", flush=True)
            if shown >= options.runs:
                break


if __name__ == "__main__":
    main()
