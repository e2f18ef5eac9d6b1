"""A fleet with nothing due: start-up, idle CPU and memory."""

import argparse
import time
from dataclasses import replace

from benchmarks import fleet
from benchmarks.measure import cpu_seconds, pss_mib
from benchmarks.scheduler import print_figures, scheduler
from fsc_orchestration.times import utc_now

_SETTLE_SECONDS, _IDLE_SECONDS = 65, 120


def in_another_month(row):
    minute, hour, _, _, weekday = row.cron.split()
    return replace(row, cron=f"{minute} {hour} * {(utc_now().month + 5) % 12 + 1} {weekday}")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1)
    options = parser.parse_args(arguments)
    rows = [in_another_month(row) for row in fleet.generate(options.scale)]
    with scheduler(rows) as ours:
        time.sleep(_SETTLE_SECONDS * (1 if options.scale == 1 else 3))
        before = cpu_seconds(ours.pids)
        time.sleep(_IDLE_SECONDS)
        cores, mib = (cpu_seconds(ours.pids) - before) / _IDLE_SECONDS, pss_mib(ours.pids)
        print_figures(
            {
                f"`fsc dev` to a working UI, {len(rows):,} schedules": f"{ours.seconds_to_ui:.1f} s",
                "idle CPU": f"{cores:.3f} cores",
                "idle memory (PSS)": f"{mib:.0f} MiB",
                "failed ticks": ours.failed_ticks(),
            }
        )


if __name__ == "__main__":
    main()
