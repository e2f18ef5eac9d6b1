"""A fleet's schedules for a while, with faults on: is anything lost, doubled, late or leaking?"""

import argparse
import time
from collections import Counter
from datetime import timedelta
from pathlib import Path
from random import Random

from benchmarks import fleet
from benchmarks.measure import cpu_seconds, pss_mib, wait_until
from benchmarks.scheduler import print_figures, scheduler
from fsc_orchestration.config import load_config
from fsc_orchestration.dispatch.csv_sync import read_folders
from fsc_orchestration.ledger import slots, system_state
from fsc_orchestration.ledger.database import open_ledger
from fsc_orchestration.schedules.due_times import slots_between
from fsc_orchestration.testing.github import Outcome
from fsc_orchestration.times import utc_now


def script(random):
    def outcome(run, attempt):
        return Outcome("failure" if random.random() < 0.05 else "success", duration=random.uniform(5, 60))

    return outcome


def watch(ours, ledger, end):
    """Give the most seconds by which the mirror trailed the ledger, and memory once a minute."""
    unmirrored, worst, memory, next_reading = [], 0.0, [], 0.0
    while utc_now() < end:
        now = time.monotonic()
        with ledger.read() as db:
            revision, mirrored = slots.last_revision(db), system_state.cursor(db, "mirror")
        unmirrored = [(at, seen) for at, seen in [*unmirrored, (now, revision)] if seen > mirrored]
        worst = max(worst, now - unmirrored[0][0] if unmirrored else 0)
        if now > next_reading:
            memory.append(pss_mib(ours.pids))
            next_reading = now + 60
        time.sleep(1)
    return worst, memory


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=30)
    parser.add_argument("--scale", type=int, default=1, help="above 1, pacing is off")
    parser.add_argument("--faults", type=float, default=0.02, help="the share of requests that go wrong")
    parser.add_argument("--file", type=Path, help="real schedules, as benchmarks.fleet.load reads them")
    options, random = parser.parse_args(arguments), Random(1)
    rows = fleet.load(options.file) if options.file else fleet.generate(options.scale)
    settings = "[github]\ndispatches_per_minute = 0" if options.scale > 1 else ""
    with scheduler(rows, settings=settings, script=script(random)) as ours:
        config = load_config(ours.product.folder / "fsc.toml", ours.product.env)
        ledger, start, cpu = open_ledger(config), utc_now(), cpu_seconds(ours.pids)
        end = start + timedelta(minutes=options.minutes)
        ours.github.hourly_limit = 5_000 * options.scale
        ours.github.chaos(random, options.faults)
        behind, memory = watch(ours, ledger, end)
        cores = (cpu_seconds(ours.pids) - cpu) / (options.minutes * 60)
        ours.github.clear_faults()

        def recorded():
            with ledger.read() as db:
                return slots.history(db, None, limit=10**7)

        wait_until(lambda: not any(s.is_open and s.due_at < end for s in recorded()), "the last runs", 900, 5)
        ours.product.fsc("pause", "*", "--wait")
        everything = recorded()
        schedules = [schedule for reading in read_folders(config).values() for schedule in reading.schedules]
        due = {(each.key, at) for each in schedules for at, _ in slots_between(each, start, end)}
        found = [slot for slot in everything if (slot.key, slot.due_at) in due]
        runs = {run.id for run in ours.github.runs()}
        wait_until(lambda: ours.ended_dagster_runs() >= len(runs), "the mirror", 120)
        lags = sorted(slot.lag.total_seconds() for slot in found if slot.lag is not None)
        print_figures(
            {
                f"slots due in {options.minutes} minutes, {len(schedules):,} schedules": len(due),
                "slots without a row": len(due) - len(found),
                "outcomes": dict(Counter(str(slot.state) for slot in found)),
                "slots with an unclear reply": sum(bool(slot.unclear_replies) for slot in found),
                "runs that no slot owns (doubles)": len(runs - {slot.run_id for slot in everything}),
                "runs, Dagster runs": f"{len(runs)}, {ours.ended_dagster_runs()}",
                "lag: median, worst": f"{lags[len(lags) // 2]:.2f} s, {lags[-1]:.1f} s",
                "mirror behind, at worst": f"{behind:.0f} s",
                "CPU": f"{cores:.3f} cores",
                "memory by minute (MiB)": " ".join(f"{mib:.0f}" for mib in memory),
                "failed ticks": ours.failed_ticks(),
            }
        )


if __name__ == "__main__":
    main()
