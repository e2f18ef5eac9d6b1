"""Dagster as it comes: `dagster dev` on a default instance, with a schedule and a run for each dispatch."""

import sqlite3
import sys
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

from benchmarks.measure import Burst
from benchmarks.peers.stage import DEFINITIONS, Stage, answers, run_burst
from fsc_orchestration.times import utc_now
from tests.servers import free_port

START_SECONDS = 25


def burst(count: int) -> Burst:
    return run_burst(count, _play, START_SECONDS)


def _play(stage: Stage, start_seconds: float) -> Burst:
    # Its scheduler wakes on the minute.
    due_at = (utc_now() + timedelta(seconds=start_seconds + 60)).replace(second=0, microsecond=0)
    port = free_port()
    (home := stage.folder / "home").mkdir()
    (home / "dagster.yaml").write_text("telemetry: {enabled: false}\n")
    dagster = Path(sys.executable).with_name("dagster")
    stage.start(
        [dagster, "dev", "--port", str(port), "--python-file", DEFINITIONS / "dagster_jobs.py"],
        {"DAGSTER_HOME": str(home), "DAGSTER_DISABLE_TELEMETRY": "1", "BENCH_DUE_AT": due_at.isoformat()},
    )

    def ready() -> bool:
        known = _count(home / "schedules" / "schedules.db", "instigators")
        return known == stage.count and answers(f"http://127.0.0.1:{port}/server_info")

    def finished() -> bool:
        return _count(home / "history" / "runs.db", "runs where status = 'SUCCESS'") == stage.count

    stage.wait(ready, due_at)
    return stage.measure(due_at, finished=finished)


def _count(file: Path, rows: str) -> int:
    """Read Dagster's storage directly: asking its webserver would add to the CPU being measured."""
    with (
        suppress(sqlite3.OperationalError),
        closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as db,
    ):
        return int(db.execute(f"select count(*) from {rows}").fetchone()[0])
    return 0
