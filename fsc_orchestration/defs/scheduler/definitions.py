"""The `scheduler` code location. Loading it reads the ledger and local files, and never the network."""

import logging
from collections.abc import Mapping
from functools import cache
from itertools import groupby
from typing import NamedTuple

import dagster as dg

from fsc_orchestration.defs import resources
from fsc_orchestration.defs.asset_keys import repo_switch_names
from fsc_orchestration.defs.internals.location import Location, is_run_worker
from fsc_orchestration.defs.internals.storage import lasting_instance
from fsc_orchestration.defs.reloading import Reloader
from fsc_orchestration.defs.scheduler.dispatch_priority import wait_for_dispatches
from fsc_orchestration.defs.scheduler.health_checks import csv_asset, repo_checks
from fsc_orchestration.defs.scheduler.sensors import fsc_dispatch, fsc_follow, fsc_health, stage
from fsc_orchestration.defs.scheduler.workflows import (
    any_workflow_job,
    repo_sensor,
    workflow_asset,
    workflow_job,
    workflow_schedule,
    workflow_sensor,
)
from fsc_orchestration.dispatch.csv_sync import read_folders, reload
from fsc_orchestration.ledger import stored_schedules, system_state
from fsc_orchestration.ledger.address import leave_address
from fsc_orchestration.ledger.database import LedgerError
from fsc_orchestration.ledger.system_state import UNREACHABLE
from fsc_orchestration.links import HAS_BOARD
from fsc_orchestration.schedules.model import Problem
from fsc_orchestration.times import utc_now


class _Version(NamedTuple):
    """What the definitions are built from."""

    schedules: int
    problems: Mapping[str, tuple[Problem, ...]]

    def is_shown_by(self, loaded: _Version | None) -> bool:
        # A repo that GitHub failed to serve is no change. Or each hiccup would reload twice.
        repos = {*self.problems, *(loaded.problems if loaded else ())}
        read = (repo for repo in repos if all(p.file != UNREACHABLE for p in self.problems.get(repo, ())))
        return (
            loaded is not None
            and self.schedules == loaded.schedules
            and all(self.problems.get(repo, ()) == loaded.problems.get(repo, ()) for repo in read)
        )


@dg.definitions
def defs() -> dg.Definitions:
    try:
        if not is_run_worker():
            reload(resources.ledger(), resources.config(), read_folders(resources.config()), utc_now)
        return _definitions()
    except LedgerError as error:
        # Dagster never retries a reload that failed, and without the sensors nothing else would.
        logging.getLogger("dagster").error("The schedules will be shown when the ledger is back. %s", error)
        return dg.Definitions(sensors=_sensors(loaded=None))


@cache  # A code server asks twice as it starts.
def _definitions() -> dg.Definitions:
    config, version = resources.config(), _current_version()
    with resources.ledger().read() as db:
        entries = stored_schedules.entries(db)
    by_repo = {repo: list(keys) for repo, keys in groupby(entries, key=lambda key: key.repo)}
    # In a team's own Dagster, there is a board to link to only if its address is configured.
    board_origin = "" if config.variable(HAS_BOARD) else config.ui.url
    assets = {key: workflow_asset(entry.schedule, board_origin) for key, entry in entries.items()}
    csvs = [csv_asset(repo.name, version.problems.get(repo.name, ())) for repo in config.repos]
    repo_names = repo_switch_names(repo.name for repo in config.repos)
    switches = [
        *filter(None, (workflow_sensor(entry, start_on=config.start_on) for entry in entries.values())),
        *(repo_sensor(repo, name, start_on=config.start_on) for repo, name in repo_names.items()),
    ]
    return dg.Definitions(
        assets=[*assets.values(), *csvs],
        asset_checks=[repo_checks(repo.name, by_repo.get(repo.name, [])) for repo in config.repos],
        jobs=[*(workflow_job(entry, assets) for entry in entries.values()), any_workflow_job()],
        schedules=[*filter(None, (workflow_schedule(e, start_on=config.start_on) for e in entries.values()))],
        sensors=[*_sensors(version), *switches],
        executor=dg.in_process_executor,
    )


def _current_version() -> _Version:
    with resources.ledger().read() as db:
        return _Version(system_state.schedules_version(db), system_state.row_problems(db))


def _sensors(loaded: _Version | None) -> list[dg.SensorDefinition]:
    reloader = Reloader()

    @dg.sensor(minimum_interval_seconds=30, default_status=dg.DefaultSensorStatus.RUNNING)
    def fsc_reload(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Reads every repo's CSV and puts changes in force. It also deletes old history."""
        wait_for_dispatches()
        with stage("reload", context) as stages:
            config, ledger, instance = resources.config(), resources.ledger(), lasting_instance(context)
            csvs = read_folders(config) | stages.remote.read()
            wait_for_dispatches()
            reload(ledger, config, csvs, utc_now)
            stages.workflow_files.run(csvs)
            leave_address(config)
            if has_changed := not (version := _current_version()).is_shown_by(loaded):
                reloader.request(context, version)
            pruned = stages.pruner.run(instance, Location(context), utc_now())
        news = (
            "changed, and Dagster shows them once this location has reloaded" if has_changed else "unchanged"
        )
        return dg.SkipReason(f"Schedules {news}. Old records deleted: {pruned}.")

    return [fsc_dispatch, fsc_follow, fsc_health, fsc_reload]
