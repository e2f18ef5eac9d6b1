"""Native runs on two Celery workers, with Redis and PostgreSQL, in a Dagster deployment that is not ours."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.dbt.manifests import configure, write_files
from tests.dbt.projects import write_project
from tests.product.harness import CSV, PATIENCE, SCRIPTS, Product, eventually
from tests.servers import postgres, redis

# It succeeds only while the other repo's model is running too, and a worker takes one run at a time.
MEETING = f"""\
def model(dbt, session):
    import os, pathlib, time
    arrivals = pathlib.Path("../arrivals")
    (arrivals / os.environ["WORKER"]).touch()
    deadline = time.monotonic() + {PATIENCE}
    while len(list(arrivals.iterdir())) < 2:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return session.sql("select 1 as id")
"""


@contextmanager
def worker(name, product, broker):
    # A busy worker must not reserve the second run, which the first one waits for.
    options = ["-Q", "dagster", "--concurrency", "1", "--disable-prefetch", "--max-tasks-per-child", "1"]
    process = subprocess.Popen(
        [SCRIPTS / "celery", "-A", "dagster_celery.app", "worker", "-n", f"{name}@localhost", *options],
        cwd=product.folder,
        env=product.env | {"WORKER": name, "CELERY_BROKER_URL": broker, "CELERY_RESULT_BACKEND": broker},
        start_new_session=True,
    )
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_two_native_runs_go_to_two_workers(tmp_path):
    for name in ("north", "south"):
        row = f"workflow_name,workflow_schedule,dbt\n{name}_core,0 0 1 1 *,run\n"
        write_project(tmp_path / name, {"models/meeting.py": MEETING, CSV: row})
    config = configure(tmp_path, ["north", "south"])
    (tmp_path / "arrivals").mkdir()
    shutil.copy(Path(__file__).parents[3] / "workspace.yaml", tmp_path)
    with postgres() as database, redis() as broker:
        settings = {
            "storage": {"postgres": {"postgres_url": database.url.replace("://", "+psycopg2://")}},
            "run_launcher": {
                "module": "dagster_celery.launcher",
                "class": "CeleryRunLauncher",
                "config": {"broker": broker.url, "backend": broker.url},
            },
        }
        write_files(tmp_path, {"home/dagster.yaml": json.dumps(settings)})
        env = {"FSC_DATABASE_URL": database.url, "FSC_CONFIG": str(config.file)}
        product = Product(tmp_path, "http://127.0.0.1:9", DAGSTER_HOME=str(tmp_path / "home"), **env)
        with (
            product.running(SCRIPTS / "dagster", "dev"),
            worker("one", product, broker.url),
            worker("two", product, broker.url),
        ):
            # It is refused until the scheduler's first tick.
            eventually(lambda: product.fsc("run", "*_core", check=False).returncode == 0)
            eventually(lambda: all(slot["ended_at"] for slot in product.history()))

            assert [slot["state"] for slot in product.history()] == ["succeeded", "succeeded"]
            assert [run["status"] for run in product.dagster_runs("dbt_command")] == ["SUCCESS", "SUCCESS"]
    assert sorted(file.name for file in (tmp_path / "arrivals").iterdir()) == ["one", "two"]
