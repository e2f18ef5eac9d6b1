"""How long the commands take, on a fleet with a year of history."""

import argparse
import time
from datetime import timedelta
from itertools import islice
from operator import itemgetter
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import fleet
from benchmarks.scheduler import print_figures
from fsc_orchestration.config import load_config
from fsc_orchestration.dispatch.csv_sync import read_folders, reload
from fsc_orchestration.ledger import slots, stored_schedules
from fsc_orchestration.ledger.database import open_ledger
from fsc_orchestration.ledger.model import Request, Slot, State
from fsc_orchestration.schedules.due_times import slots_between
from fsc_orchestration.times import utc_now
from tests.product.harness import Product

_RUNS = 7


def write_history(config, days):
    ledger, now = open_ledger(config), utc_now()
    reload(ledger, config, read_folders(config), utc_now)
    with ledger.read() as db:
        schedules = [entry.schedule for entry in stored_schedules.entries(db).values()]
    past = _past_slots(schedules, now - timedelta(days=days), days)
    while batch := list(islice(past, 50_000)):
        with ledger.write() as db:
            slots.add(db, batch)
    with ledger.read() as db:
        return slots.last_revision(db)


def _past_slots(schedules, start, days):
    """Day by day, so that a workflow's rows lie scattered through the file as they would in use."""
    for day in (start + timedelta(days=number) for number in range(days)):
        due = (
            (at, s.key, row) for s in schedules for at, row in slots_between(s, day, day + timedelta(days=1))
        )
        for due_at, key, row in sorted(due, key=itemgetter(0, 1)):
            run_id = int(due_at.timestamp()) * 10_000 + hash(key) % 10_000
            yield Slot(
                **key._asdict(),
                due_at=due_at,
                request=Request(ref=row.ref, inputs=row.inputs, dbt=row.dbt),
                state=State.SUCCEEDED,
                sent_at=due_at,
                started_at=due_at,
                ended_at=due_at + timedelta(seconds=30),
                run_id=run_id,
                run_url=f"https://github.com/{key.repo}/actions/runs/{run_id}",
                conclusion="success",
            )


def seconds(product, *arguments):
    began = time.perf_counter()
    done = product.fsc(*arguments, check=False)
    elapsed = time.perf_counter() - began
    assert done.stdout, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return elapsed


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--days", type=int, default=365)
    options = parser.parse_args(arguments)
    rows = fleet.generate(options.scale)
    with TemporaryDirectory() as folder:
        product = Product(folder, "http://127.0.0.1:9")
        count = write_history(load_config(fleet.write_fleet(rows, Path(folder)), product.env), options.days)
        one = rows[0].workflow
        commands = [
            ["status"],
            ["history"],
            ["history", one],
            ["history", "--state", "failed"],
            ["report"],
            ["report", "--out", "report.html"],
            ["plan", "--from", "2027-01-04", "--to", "2027-01-05"],
            ["pause", f"{rows[0].repo}/{one}"],
            ["resume", "*"],
            ["metrics"],
            ["check"],
        ]
        times = {f"`fsc {' '.join(c)}`": median(seconds(product, *c) for _ in range(_RUNS)) for c in commands}
        size = {"schedules, slots": f"{len(rows):,}, {count:,}"}
        print_figures(size | {name: f"{time_taken:.2f} s" for name, time_taken in times.items()})


if __name__ == "__main__":
    main()
