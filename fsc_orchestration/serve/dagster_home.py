"""Dagster's home inside the state folder. Its settings are written anew at every start."""

import json
import math
import os
from datetime import timedelta
from pathlib import Path

from dagster import DagsterInstance
from filelock import FileLock

from fsc_orchestration.config import Config
from fsc_orchestration.defs.internals import authors, runs, storage
from fsc_orchestration.ledger.database import postgres_url

# The URL holds a password, so the file only names a variable.
_URL_VARIABLE = "FSC_DAGSTER_DATABASE_URL"

_SETTINGS = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    # Or each worker would print every event of its run to our console.
    "python_logs": {"python_log_level": "INFO"},
    "sensors": {"use_threads": True, "num_workers": 8},
    "schedules": {"use_threads": True, "num_workers": 2},
    # Mirrored runs would count against a limit on all runs, though they use no worker.
    "concurrency": {
        "runs": {
            "max_concurrent_runs": -1,
            "tag_concurrency_limits": [{"key": runs.SLOT_TAG, "limit": runs.MOST_NATIVE_RUNS}],
        }
    },
    "instance_class": {"module": authors.__name__, "class": "Instance"},
    "run_coordinator": {"module": runs.__name__, "class": "Coordinator"},
    "run_launcher": {"module": runs.__name__, "class": "Launcher"},
    "auto_materialize": {"enabled": False, "use_sensors": False},
}


def make_dagster_home(config: Config) -> None:
    """Create the home and its tables, and point this process and its children at it."""
    home = config.make_home() / "dagster"
    home.mkdir(exist_ok=True)
    os.environ["DAGSTER_HOME"] = str(home)
    with FileLock(home / "setup.lock"):  # Two roles may start at once.
        settings = (
            _SETTINGS
            | _create_stores(config, home)
            | {"retention": _tick_retention(config.retention.dagster)}
        )
        (draft := home / "dagster.new").write_text(json.dumps(settings, indent=2, ensure_ascii=False))
        draft.replace(home / "dagster.yaml")


def _create_stores(config: Config, home: Path) -> dict[str, object]:
    if url := postgres_url(config):
        os.environ[_URL_VARIABLE] = url.render_as_string(hide_password=False)
        postgres = {"postgres_url": {"env": _URL_VARIABLE}}
        DagsterInstance.local_temp(str(home), overrides={"storage": {"postgres": postgres}}).dispose()
        return {"storage": {"postgres": postgres | {"should_autocreate_tables": False}}}
    storage.create_files(home)
    return _sqlite(home)


def _tick_retention(keep: timedelta) -> dict[str, object]:
    days = math.ceil(keep / timedelta(days=1))
    # Our sensors skip every few seconds.
    sensor = {"skipped": 1, "success": days, "failure": days, "started": days}
    return {"schedule": {"purge_after_days": days}, "sensor": {"purge_after_days": sensor}}


def _sqlite(folder: Path) -> dict[str, object]:
    classes = {"run_storage": "Runs", "event_log_storage": "Events", "schedule_storage": "Schedules"}
    return {
        setting: {"module": storage.__name__, "class": name, "config": {"base_dir": str(folder)}}
        for setting, name in classes.items()
    }
