"""Airflow 3, tuned for a burst and warmed by one. Its PostgreSQL is left out of its CPU and memory."""

import secrets
import subprocess
import venv
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import psycopg2

from benchmarks.measure import Burst
from benchmarks.peers.stage import DEFINITIONS, Stage, answers, run_burst
from fsc_orchestration.times import utc_now
from tests.servers import free_port, postgres

ENVIRONMENT = Path(__file__).parents[2] / ".bench" / "airflow"
REQUIREMENTS = ("apache-airflow==3.4.1", "asyncpg", "psycopg2-binary")
START_SECONDS = 25
WARMING_SECONDS_EACH = 0.4


def burst(count: int) -> Burst:
    install()
    return run_burst(count, _play, START_SECONDS + WARMING_SECONDS_EACH * count)


def install() -> None:
    """Give Airflow an environment of its own, because its pins clash with ours."""
    receipt, wanted = ENVIRONMENT / "installed.txt", "\n".join(REQUIREMENTS)
    if not receipt.exists() or receipt.read_text() != wanted:
        venv.create(ENVIRONMENT, clear=True, symlinks=True, with_pip=True)
        subprocess.run([ENVIRONMENT / "bin" / "pip", "install", "--quiet", *REQUIREMENTS], check=True)
        receipt.write_text(wanted)


def _play(stage: Stage, start_seconds: float) -> Burst:
    airflow, port = ENVIRONMENT / "bin" / "airflow", free_port()
    database = stage.cleanup.enter_context(postgres()).new_database()
    env = {"AIRFLOW_HOME": str(stage.folder), **_settings(stage.count, database, port)}
    stage.run([airflow, "db", "migrate"], env)

    due_at = (utc_now() + timedelta(seconds=start_seconds)).replace(microsecond=0)
    env["BENCH_DUE_AT"] = due_at.isoformat()
    db = stage.cleanup.enter_context(closing(psycopg2.connect(database)))
    db.autocommit = True

    def succeeded() -> int:
        with db.cursor() as cursor:
            cursor.execute("select count(*) from dag_run where state = 'success'")
            return int(cursor.fetchall()[0][0])

    stage.start([airflow, "api-server"], env)
    stage.start([airflow, "dag-processor"], env)
    # Tasks report to the API server, so the warming burst must not begin without it.
    stage.wait(lambda: answers(f"http://127.0.0.1:{port}/api/v2/version"), due_at)
    stage.start([airflow, "scheduler", "--skip-serve-logs"], env)
    stage.wait(lambda: succeeded() == stage.count, due_at)
    return stage.measure(due_at, finished=lambda: succeeded() == 2 * stage.count)


def _settings(count: int, database: str, port: int) -> dict[str, str]:
    setup = {
        "core__dags_folder": DEFINITIONS,
        "core__load_examples": False,
        "core__dags_are_paused_at_creation": False,
        "core__hostname_callable": "socket.gethostname",
        "database__sql_alchemy_conn": database.replace("postgresql:", "postgresql+psycopg2:"),
        "database__sql_alchemy_conn_async": database.replace("postgresql:", "postgresql+asyncpg:"),
        "api__host": "127.0.0.1",
        "api__port": port,
        "api__base_url": f"http://127.0.0.1:{port}",
        "api_auth__jwt_secret": secrets.token_hex(64),
    }
    tuning = {
        # By default a loop creates 10 runs and queues 16 tasks, and an idle one sleeps for a second.
        "scheduler__max_dagruns_to_create_per_loop": count,
        "scheduler__max_dagruns_per_loop_to_schedule": count,
        "scheduler__max_tis_per_query": 0,
        "scheduler__scheduler_idle_sleep_time": 0.25,
        # No parsing in mid-burst.
        "dag_processor__min_file_process_interval": 3600,
        "dag_processor__refresh_interval": 3600,
        "logging__logging_level": "WARNING",
    }
    return {f"AIRFLOW__{name.upper()}": str(value) for name, value in (setup | tuning).items()}
