"""The `dbt` code location, which reloads when a manifest or a native row changes."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import dagster as dg

from fsc_orchestration.config import Config
from fsc_orchestration.dbt.manifest.cache import Stamp, manifest_stamp
from fsc_orchestration.dbt.manifest.lineage import Findings, load_fleet
from fsc_orchestration.dbt.runner.slots import native_repos
from fsc_orchestration.defs import resources
from fsc_orchestration.defs.dbt.assets import fleet_assets
from fsc_orchestration.defs.dbt.downloads import download_sensors
from fsc_orchestration.defs.dbt.links import LoadedLinks
from fsc_orchestration.defs.dbt.native_runs import dbt_command, fsc_dbt_native_runs
from fsc_orchestration.defs.dbt.results import fsc_dbt_github_runs, models_sensor
from fsc_orchestration.defs.dbt.warehouse import warehouse_definitions
from fsc_orchestration.defs.internals.location import job_being_loaded, serve_definitions
from fsc_orchestration.ledger import system_state
from fsc_orchestration.ledger.database import Ledger, LedgerError


class Version(NamedTuple):
    """Cheap to work out, and differs whenever the definitions would."""

    config_file: Path
    manifests: tuple[Stamp, ...]
    native_repos: frozenset[str]


def current_version(config: Config, ledger: Ledger | None) -> Version:
    manifests = tuple(manifest_stamp(config, repo) for repo in config.repos)
    if ledger is None:
        return Version(config.file, manifests, frozenset())
    with ledger.read() as db:
        return Version(config.file, manifests, native_repos(db))


def report(config: Config, ledger: Ledger, findings: Findings) -> None:
    problems = findings.with_staleness(config)
    with ledger.read() as db:
        should_alert = system_state.manifest_problems(db) != problems
    if should_alert:
        with ledger.write() as db:
            system_state.save_manifest_problems(db, problems)


@dg.definitions
def defs() -> dg.Definitions:
    if job_being_loaded() == dbt_command.name:
        return dg.Definitions(
            jobs=[dbt_command]
        )  # It needs no graph, so a large fleet never slows its start.
    with suppress(LedgerError):
        return _definitions(current_version(resources.config(), resources.ledger()))
    # The graph can be shown meanwhile, and the sensor adds the rest when the ledger is back.
    return _definitions(current_version(resources.config(), None))


@lru_cache(maxsize=1)  # A code server asks twice as it starts.
def _definitions(version: Version) -> dg.Definitions:
    config = resources.config()
    lineage, findings = load_fleet(config)
    links = LoadedLinks(len(lineage.built))
    warehouse = warehouse_definitions(config)
    own = dg.Definitions(
        assets=fleet_assets(
            config,
            lineage,
            links.links,
            findings.problems,
            native_repos=version.native_repos,
            defined_elsewhere=set(warehouse.resolve_all_asset_keys()),
        ),
        jobs=[dbt_command] if version.native_repos else [],
        sensors=[
            _manifest_sensor(version, links, findings),
            models_sensor(lineage, findings.problems),
            *download_sensors(config),
            *([fsc_dbt_github_runs] if lineage.built or findings.problems else []),
            *([fsc_dbt_native_runs] if version.native_repos else []),
        ],
        # A process for each step would load the whole graph again, only to start dbt.
        executor=dg.in_process_executor,
    )
    return dg.Definitions.merge(own, warehouse)


def _manifest_sensor(loaded: Version, links: LoadedLinks, findings: Findings) -> dg.SensorDefinition:
    @dg.sensor(minimum_interval_seconds=20, default_status=dg.DefaultSensorStatus.RUNNING)
    def fsc_dbt_manifests() -> dg.SkipReason:
        """Reloads this code location when a manifest or a native row changes, and reports bad manifests."""
        config, ledger = resources.config(), resources.ledger()
        if (version := current_version(config, ledger)) != loaded or links.newer():
            _definitions.cache_clear()
            serve_definitions(_definitions(version))
            return dg.SkipReason("Reloaded.")
        report(config, ledger, findings)
        return dg.SkipReason("Nothing has changed.")

    return fsc_dbt_manifests
