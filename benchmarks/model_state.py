"""The state of 12,000 models: `fsc models`, the warm load with its links, Dagster's storage, and idle CPU."""

import argparse
import os
import resource
import sqlite3
import subprocess
import time
from collections import defaultdict
from contextlib import closing
from datetime import timedelta
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from benchmarks import dbt_load, fleet
from benchmarks.at_rest import in_another_month
from benchmarks.dbt_fleet import MODELS, TESTS, write_manifests
from benchmarks.measure import cpu_seconds, pss_mib, wait_until
from benchmarks.scheduler import print_figures, scheduler
from fsc_orchestration.config import load_config
from fsc_orchestration.dbt.manifest.lineage import load_fleet
from fsc_orchestration.dbt.results.catalog import save_models
from fsc_orchestration.dbt.results.log_parser import Result
from fsc_orchestration.dbt.results.store import Origin, RunResults, save_results, save_run_end
from fsc_orchestration.dispatch.csv_sync import read_folders, reload
from fsc_orchestration.health.build_times import read_build_times
from fsc_orchestration.ledger import models, stored_schedules
from fsc_orchestration.ledger.database import open_ledger
from fsc_orchestration.ledger.model import Slot
from fsc_orchestration.ledger.node_results import Status
from fsc_orchestration.schedules.due_times import slots_between
from fsc_orchestration.times import utc_now
from tests.product.harness import SCRIPTS

_RUN_TAKES = timedelta(minutes=2)
# Long enough to hold one round of Dagster's freshness daemon.
_SETTLE_SECONDS, _IDLE_SECONDS = 60, 30 * fleet.REPOS


class Fleet:
    """A ledger in which each repo's models are shared out among its workflows."""

    def __init__(self, folder):
        self.config = load_config(folder / "fsc.toml", {})
        count = len(self.config.repos)
        share = count / fleet.REPOS
        write_manifests(
            [repo.path for repo in self.config.repos], round(MODELS * share), round(TESTS * share)
        )
        self.ledger, (self.lineage, _) = open_ledger(self.config), load_fleet(self.config)
        reload(self.ledger, self.config, read_folders(self.config), utc_now)
        with self.ledger.write() as db:
            save_models(db, self.lineage, ())
            self.schedules = {key: entry.schedule for key, entry in stored_schedules.entries(db).items()}
        self.builds, self.tests = defaultdict(list), defaultdict(list)
        for repo, index in self.lineage.indexes.items():
            own = [key for key in self.schedules if key.repo == repo]
            for number, node in enumerate(index.nodes):
                self.builds[own[number % len(own)]].append(node.key)
            for test in index.tests:
                self.tests[test.on].append(test.check)

    def record_run(self, key, started_at, *, with_tests=False):
        results = [Result(name="", key=each, status=Status.BUILT, seconds=1.5) for each in self.builds[key]]
        results += [
            Result(name=name, key=each, status=Status.PASSED, is_test=True)
            for each in (self.builds[key] if with_tests else ())
            for name in self.tests[each]
        ]
        url, ended_at = f"https://github.com/{key.repo}/actions/runs/17990909552", started_at + _RUN_TAKES
        origin = Origin(**key._asdict(), run_url=url)
        run = RunResults(results=results, conclusion="success", ended_at=ended_at)
        with self.ledger.write() as db:
            save_results(db, origin, results, ended_at)
            save_run_end(db, Slot(**key._asdict(), due_at=started_at), origin, run)

    def record_one_run_of_each(self):
        for key in self.schedules:
            self.record_run(key, utc_now() - _RUN_TAKES, with_tests=True)
        with self.ledger.write() as db:
            times = read_build_times(db, utc_now())
            for builder in models.builders(db):
                models.save_window(db, replace(builder, window_seconds=times.window_seconds(builder)))


def time_command(folder, *words):
    """Return the wall and CPU seconds of the median of five."""
    figures = []
    for _ in range(5):
        began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([SCRIPTS / "fsc", *words], cwd=folder, capture_output=True, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        figures.append((time.perf_counter() - began, sum(after[:2]) - sum(before[:2])))
    return "{:.2f} s, {:.2f} s of CPU".format(*sorted(figures)[2])


def commands_and_load(folder, times):
    fleet.write_fleet(fleet.generate(), folder)
    built = Fleet(folder)
    built.record_one_run_of_each()
    commands = (["models"], ["models", "--json"], ["models", "--unhealthy"], ["pause", "team000-models"])
    figures = {f"`fsc {' '.join(words)}`": time_command(folder, *words) for words in commands}
    loads = {side: dbt_load.measure(side, folder / "fsc.toml", times) for side in ("ours", "stock")}
    for side, load in loads.items():
        figures[f"warm load, {side}"] = f"{load['seconds']:.1f} s, {load['cpu']:.1f} s of CPU"
    return figures


def storage(folder, repos):
    """Play two days of results into Dagster. The first also fills each model's recent history."""
    import dagster as dg

    from fsc_orchestration.defs.dbt.results import Publisher
    from fsc_orchestration.serve.dagster_home import make_dagster_home

    rows = fleet.generate()
    chosen = sorted({row.repo for row in rows})[-repos:]
    fleet.write_fleet([row for row in rows if row.repo in chosen], folder)
    played = Fleet(folder)
    make_dagster_home(played.config)
    repository = dg.Definitions().get_repository_def()
    publisher = Publisher(
        played.ledger, dg.DagsterInstance.get(), repository, played.lineage, timedelta(days=30)
    )
    midnight, figures = utc_now().replace(hour=0, minute=0, second=0, microsecond=0), {}
    for name, start in (("first", midnight - timedelta(days=2)), ("second", midnight - timedelta(days=1))):
        size, began, builds = _used_bytes(), time.process_time(), 0
        due = sorted(
            (due_at, key)
            for key, schedule in played.schedules.items()
            for due_at, _ in slots_between(schedule, start, start + timedelta(days=1) - _RUN_TAKES)
        )
        for due_at, runs in groupby(due, key=itemgetter(0)):
            for _, key in runs:
                played.record_run(key, due_at)
                builds += len(played.builds[key])
            while publisher.run(due_at + _RUN_TAKES):
                pass
        count, grown = len(played.lineage.built), _used_bytes() - size
        figures[f"Dagster's storage, {name} day of {count:,} models"] = (
            f"{grown / 1e6:.1f} MB, {grown / count:,.0f} bytes a model, for {builds:,} builds"
            f" and {time.process_time() - began:.0f} s of CPU"
        )
    return figures


def _used_bytes():
    with closing(sqlite3.connect(Path(os.environ["DAGSTER_HOME"]) / "event_log.db")) as db:
        pages, free, size = (db.execute(f"pragma {n}").fetchone()[0] for n in _PAGE_PRAGMAS)
    return (pages - free) * size


_PAGE_PRAGMAS = ("page_count", "freelist_count", "page_size")


def idle():
    rows = [in_another_month(row) for row in fleet.generate()]
    with scheduler(rows, arrange=lambda folder: Fleet(folder).record_one_run_of_each()) as ours:
        unshown = "select count(*) from fsc_node_results where not is_shown"
        wait_until(
            lambda: ours.query("ledger.db", unshown) == [(0,)], "the builds to be shown", 1_800, every=5
        )
        # The next freshness round writes an event for every model, which later ones do not.
        time.sleep(_SETTLE_SECONDS + _IDLE_SECONDS)
        before = cpu_seconds(ours.pids)
        time.sleep(_IDLE_SECONDS)
        return {
            "idle CPU": f"{(cpu_seconds(ours.pids) - before) / _IDLE_SECONDS:.3f} cores",
            "idle memory (PSS)": f"{pss_mib(ours.pids):.0f} MiB",
            "failed ticks": ours.failed_ticks(),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["commands", "storage", "idle"])
    parser.add_argument(
        "--repos", type=int, default=fleet.REPOS, help="whose results are played into Dagster"
    )
    parser.add_argument("--times", type=int, default=3, help="loads of each kind; the median is shown")
    options = parser.parse_args()
    with TemporaryDirectory() as first, TemporaryDirectory() as second:
        parts = {
            "commands": lambda: commands_and_load(Path(first), options.times),
            "idle": idle,
            "storage": lambda: storage(Path(second), options.repos),
        }
        for name in [options.only] if options.only else parts:
            print_figures(parts[name]())


if __name__ == "__main__":
    main()
