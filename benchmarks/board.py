"""How long the board's pages take, on a fleet with a year of history, healthy and in a storm."""

import argparse
import time
from collections import Counter
from datetime import timedelta
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

import requests

from benchmarks import fleet
from benchmarks.commands import write_history
from benchmarks.scheduler import print_figures
from fsc_orchestration.board.service import Service
from fsc_orchestration.config import load_config
from fsc_orchestration.dispatch.planner import record_due
from fsc_orchestration.health.system_checks import QUIET_AFTER
from fsc_orchestration.ledger import models, node_results, pauses, slots, stored_schedules, system_state
from fsc_orchestration.ledger.database import open_ledger
from fsc_orchestration.ledger.model import Diagnosis, Reason, Slot, State
from fsc_orchestration.ledger.models import Builder, Model
from fsc_orchestration.ledger.node_results import NodeResult, Status
from fsc_orchestration.ledger.system_state import Heartbeat
from fsc_orchestration.links import board_path
from fsc_orchestration.times import utc_now
from tests.board.rig import serving
from tests.simulation.parts import Clock

_RUNS = 5
_REFRESH_SECONDS = 10
_MODELS_EACH = 23
"""Some 12,000 for 527 schedules."""
_ERRORS = (
    *["Database Error: 390201 (08001): The warehouse DBT cannot be resumed: its quota is used up"] * 20,
    "Database Error in model silver__blocks: Division by zero",
    "Compilation Error in model core__fact_logs: 'block_number' is undefined",
)


def tick(ledger, clock):
    """Do to the ledger what a scheduler does between two refreshes of a page."""
    clock.sleep(_REFRESH_SECONDS)
    with ledger.write() as db:
        record_due(db, stored_schedules.due(db, clock()), clock())
        for sensor in QUIET_AFTER:
            system_state.save_heartbeat(db, sensor, Heartbeat(clock()))


def write_models(ledger, rows, now):
    """Give each schedule a chain of models, all built just now. One chain in fifty has a failure."""
    known, results = [], []
    with ledger.write() as db:
        for number, row in enumerate(rows):
            database = row.repo.partition("/")[2].partition("-")[0]
            names = [f"{database}.silver.model_{number}_{n}" for n in range(_MODELS_EACH)]
            models.save_builder(
                db, Builder(repo=row.repo, workflow=row.workflow, work="", builds=tuple(names))
            )
            for place, name in enumerate(names):
                known.append(
                    Model(name, row.repo, name.rpartition(".")[2], "model", tuple(names[:place][-1:]))
                )
                fails = number % 50 == 49 and place == _MODELS_EACH - 3
                status, message = (Status.FAILED, _ERRORS[-2]) if fails else (Status.BUILT, None)
                told = {"status": status, "message": message, "finished_at": now, "last_built_at": now}
                results.append(NodeResult(repo=row.repo, relation=name, **told))
        models.save(db, known, ())
        node_results.save(db, results)


def start_storm(ledger, rows, now):
    """Fail four schedules in ten, most with one error, and pause a repo and some workflows."""
    random = Random(0)
    with ledger.write() as db:
        slots.add(db, (_failure(row, random, now) for row in random.sample(rows, len(rows) * 4 // 10)))
        pauses.pause(db, f"{rows[100].repo}/*", by="platform", now=now, note="Merging the big refactor")
        for hours, row in enumerate(random.sample(rows, len(rows) // 50), 1):
            until = now + timedelta(hours=hours)
            pauses.pause(db, f"{row.repo}/{row.workflow}", by="analytics", now=now, until=until)


def _failure(row, random, now):
    return Slot(
        repo=row.repo,
        workflow=row.workflow,
        due_at=now,
        sequence=1,
        state=State.FAILED,
        reason_code=Reason.RUN_FAILED,
        reason="The run failed.",
        sent_at=now,
        started_at=now,
        ended_at=now + timedelta(seconds=40),
        run_url=f"https://github.com/{row.repo}/actions/runs/{random.randrange(10**10)}",
        diagnosis=Diagnosis(job="run_dbt_jobs", step="Run dbt", error=random.choice(_ERRORS)),
    )


def addresses(rows):
    """The largest repo, and the workflow with the longest history."""
    repo = Counter(row.repo for row in rows).most_common(1)[0][0]
    busiest = next(row for row in rows if "/5 " in row.cron)
    pages = {"repo": board_path(repo), "workflow": board_path(busiest.repo, busiest.workflow)}
    pages = {name: path.removeprefix(board_path()) for name, path in pages.items()}
    return {
        "first screen": "",
        "schedules": "schedules",
        "search": "schedules?q=team+run_1",
        **pages,
        **{f"{name}, what did not succeed": f"{path}?show=trouble" for name, path in pages.items()},
        "tables": "tables",
        "pausing everything, the form": "pause?name=*",
        "coming day": "day",
    }


def timed(url):
    """Give the elapsed and the CPU seconds. The client shares the process, so its CPU counts too."""
    began, used = time.perf_counter(), time.process_time()
    requests.get(url).raise_for_status()
    return time.perf_counter() - began, time.process_time() - used


def measure(url, ledger, clock):
    samples = []
    for _ in range(_RUNS):
        tick(ledger, clock)
        samples.append(timed(url))
    return [median(column) for column in zip(*samples, strict=True)]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--days", type=int, default=365)
    options = parser.parse_args(arguments)
    rows = fleet.generate(options.scale)
    with TemporaryDirectory() as folder:
        config = load_config(fleet.write_fleet(rows, Path(folder)), {"START_GHA_TASKS": "true"})
        clock = Clock(utc_now())
        count, ledger = write_history(config, options.days), open_ledger(config)
        write_models(ledger, rows, clock())
        with serving(Service(lambda: (config, ledger), clock)) as url:
            times = {"the first page after a start": timed(url)}
            for weather in ("healthy", "storm"):
                for name, path in addresses(rows).items():
                    times[f"{name}, {weather}"] = measure(url + path, ledger, clock)
                if weather == "healthy":
                    start_storm(ledger, rows, clock())
                    times["the first page after the storm and its pauses"] = timed(url)
    figures = {name: f"{took * 1000:.0f} ms ({cpu * 1000:.0f} of CPU)" for name, (took, cpu) in times.items()}
    print_figures({"schedules, slots": f"{len(rows):,}, {count:,}"} | figures)


if __name__ == "__main__":
    main()
