"""The `scheduler` code location. Loading it reads the ledger and local files, and never the network."""

from itertools import groupby

from dagster import (
    DefaultSensorStatus,
    Definitions,
    SensorEvaluationContext,
    SkipReason,
    definitions,
    in_process_executor,
    sensor,
)

from fsc_orchestration.defs import resources
from fsc_orchestration.defs.internals.location import Location, is_run_worker, serve_definitions
from fsc_orchestration.defs.scheduler.dispatch_priority import give_way
from fsc_orchestration.defs.scheduler.health_checks import csv_asset, repo_checks
from fsc_orchestration.defs.scheduler.mirror import Mirror
from fsc_orchestration.defs.scheduler.sensors import fsc_dispatch, fsc_follow, fsc_health, stage
from fsc_orchestration.defs.scheduler.workflows import workflow_asset, workflow_job, workflow_schedule
from fsc_orchestration.dispatch.csv_sync import read_folders, reload
from fsc_orchestration.ledger import stored_schedules, system_state
from fsc_orchestration.ledger.address import leave_address
from fsc_orchestration.times import utc_now

_built_from: object = None


@definitions
def defs() -> Definitions:
    if not is_run_worker():
        reload(resources.ledger(), resources.config(), read_folders(resources.config()), utc_now)
    return _build()


@sensor(minimum_interval_seconds=30, default_status=DefaultSensorStatus.RUNNING)
def fsc_reload(context: SensorEvaluationContext) -> SkipReason:
    """Reads every repo's CSV and puts changes in force. It also prunes old history."""
    config, ledger, instance = resources.config(), resources.ledger(), resources.instance(context)
    give_way()
    with stage("reload") as stages:
        readings = read_folders(config) | stages.remote.read()
        give_way()
        reload(ledger, config, readings, utc_now)
        leave_address(config)
        if has_changed := _version() != _built_from:
            give_way()
            serve_definitions(_build())
        Mirror(ledger, instance, Location(context)).close_orphans()
        pruned = stages.tidier.run(instance, Location(context), utc_now())
    return SkipReason(f"Schedules {'changed' if has_changed else 'unchanged'}. Old records pruned: {pruned}.")


def _version() -> object:
    with resources.ledger().read() as db:
        return system_state.schedules_version(db), system_state.csv_problems(db)


def _build() -> Definitions:
    global _built_from
    config, version = resources.config(), _version()
    with resources.ledger().read() as db:
        entries, problems = stored_schedules.entries(db), system_state.csv_problems(db)
    by_repo = {repo: list(keys) for repo, keys in groupby(entries, key=lambda key: key.repo)}
    assets = {key: workflow_asset(entry.schedule) for key, entry in entries.items()}
    built = Definitions(
        assets=[*assets.values(), *(csv_asset(r.name, problems.get(r.name, ())) for r in config.repos)],
        asset_checks=[repo_checks(repo.name, by_repo.get(repo.name, [])) for repo in config.repos],
        jobs=[workflow_job(entry, assets) for entry in entries.values()],
        schedules=[*filter(None, (workflow_schedule(e, start_on=config.start_on) for e in entries.values()))],
        sensors=[fsc_dispatch, fsc_follow, fsc_health, fsc_reload],
        executor=in_process_executor,
    )
    _built_from = version
    return built
