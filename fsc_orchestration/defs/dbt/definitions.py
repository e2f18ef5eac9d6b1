"""The `dbt` code location."""

from contextlib import suppress
from functools import lru_cache

import dagster as dg

from fsc_orchestration.dbt.fleet import Findings, load_fleet
from fsc_orchestration.dbt.watching import Version, current_version, report
from fsc_orchestration.defs import runtime
from fsc_orchestration.defs.dbt.assets import fleet_assets
from fsc_orchestration.defs.dbt.github_runs import fsc_dbt_github_runs
from fsc_orchestration.defs.dbt.native_slots import dbt_command, fsc_dbt_native_runs
from fsc_orchestration.defs.dbt.warehouse import warehouse_definitions
from fsc_orchestration.defs.internals.dbt_worker import job_being_loaded
from fsc_orchestration.defs.internals.reloading import serve_definitions
from fsc_orchestration.ledger.database import LedgerError


@dg.definitions
def defs() -> dg.Definitions:
    if job_being_loaded() == dbt_command.name:
        return dg.Definitions(
            jobs=[dbt_command]
        )  # It needs no graph, so a large fleet never slows its start.
    with suppress(LedgerError):
        return _definitions(current_version(runtime.config(), runtime.ledger()))
    # The graph can be shown meanwhile, and the sensor adds the rest when the ledger is back.
    return _definitions(current_version(runtime.config(), None))


@lru_cache(maxsize=1)  # A code server asks twice as it starts.
def _definitions(version: Version) -> dg.Definitions:
    config = runtime.config()
    lineage, findings = load_fleet(config)
    warehouse = warehouse_definitions(config)
    own = dg.Definitions(
        assets=fleet_assets(config, lineage, version.native_repos, set(warehouse.resolve_all_asset_keys())),
        jobs=[dbt_command] if version.native_repos else [],
        sensors=[
            _manifest_sensor(version, findings),
            *([fsc_dbt_github_runs] if lineage.built else []),
            *([fsc_dbt_native_runs] if version.native_repos else []),
        ],
        # A process for each step would load the whole graph again, only to start dbt.
        executor=dg.in_process_executor,
    )
    return dg.Definitions.merge(own, warehouse)


def _manifest_sensor(loaded: Version, findings: Findings) -> dg.SensorDefinition:
    @dg.sensor(minimum_interval_seconds=20, default_status=dg.DefaultSensorStatus.RUNNING)
    def fsc_dbt_manifests() -> dg.SkipReason:
        """Reloads this code location when a manifest or a native row changes, and reports bad manifests."""
        config, ledger = runtime.config(), runtime.ledger()
        if (version := current_version(config, ledger)) != loaded:
            serve_definitions(_definitions(version))
            return dg.SkipReason("Reloaded.")
        report(config, ledger, findings)
        return dg.SkipReason("Nothing has changed.")

    return fsc_dbt_manifests
