"""A fleet with nothing due: start-up, idle CPU, memory, and how soon a failure is told."""

import argparse
import time
from dataclasses import replace

from benchmarks import fleet
from benchmarks.measure import cpu_seconds, pss_mib, wait_until
from benchmarks.scheduler import print_figures, scheduler
from fsc_orchestration.testing.github import Outcome
from fsc_orchestration.times import utc_now
from tests.health.webhook import Webhook

_SETTLE_SECONDS, _IDLE_SECONDS, _FAILURES = 65, 120, 8


def in_another_month(row):
    minute, hour, _, _, weekday = row.cron.split()
    return replace(row, cron=f"{minute} {hour} * {(utc_now().month + 5) % 12 + 1} {weekday}")


def seconds_to_alert(ours, webhook, row, run_seconds):
    ours.github.add_workflow(row.repo, f"{row.workflow}.yml", script=Outcome("failure", duration=run_seconds))
    ours.product.fsc("run", f"{row.repo}/{row.workflow}")
    wait_until(lambda: row.workflow in str(webhook.titles), "an alert", 120, every=0.05)
    return (utc_now() - ours.github.runs(row.repo, f"{row.workflow}.yml")[-1].ended_at).total_seconds()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1)
    options = parser.parse_args(arguments)
    rows = [in_another_month(row) for row in fleet.generate(options.scale)]
    with Webhook() as webhook, scheduler(rows, FSC_ALERT_URLS=webhook.url) as ours:
        time.sleep(_SETTLE_SECONDS * (1 if options.scale == 1 else 3))
        before = cpu_seconds(ours.pids)
        time.sleep(_IDLE_SECONDS)
        cores, mib = (cpu_seconds(ours.pids) - before) / _IDLE_SECONDS, pss_mib(ours.pids)
        # Runs of different lengths, to end at different points of the sensors' rounds.
        delays = [seconds_to_alert(ours, webhook, rows[n * 50], 3 + n * 1.3) for n in range(_FAILURES)]
        print_figures(
            {
                f"`fsc dev` to a working UI, {len(rows):,} schedules": f"{ours.seconds_to_ui:.1f} s",
                "idle CPU": f"{cores:.3f} cores",
                "idle memory (PSS)": f"{mib:.0f} MiB",
                f"failure to alert, {_FAILURES} runs": f"{min(delays):.1f} to {max(delays):.1f} s",
                "failed ticks": ours.failed_ticks(),
            }
        )


if __name__ == "__main__":
    main()
