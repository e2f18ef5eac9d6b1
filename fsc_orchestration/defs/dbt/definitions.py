"""The `dbt` code location, which reloads when a manifest or a native row changes."""

import gc
from collections.abc import Mapping, Sequence, Set
from functools import cached_property
from typing import NamedTuple

import dagster as dg

from fsc_orchestration.dbt.manifest.cache import Stamp, manifest_stamp
from fsc_orchestration.dbt.manifest.lineage import Findings, load_fleet
from fsc_orchestration.dbt.runner.slots import native_repos
from fsc_orchestration.defs import resources
from fsc_orchestration.defs.dbt.assets import fleet_assets
from fsc_orchestration.defs.dbt.downloads import download_sensors
from fsc_orchestration.defs.dbt.links import LoadedLinks
from fsc_orchestration.defs.dbt.native_runs import dbt_command
from fsc_orchestration.defs.dbt.native_sensor import fsc_dbt_native_runs
from fsc_orchestration.defs.dbt.results import fsc_dbt_github_runs, models_sensor
from fsc_orchestration.defs.dbt.warehouse import warehouse_definitions
from fsc_orchestration.defs.reloading import Reloader
from fsc_orchestration.ledger import system_state
from fsc_orchestration.ledger.database import LedgerError


class _Version(NamedTuple):
    """Cheap to work out, and differs whenever the definitions would."""

    manifests: tuple[Stamp, ...]
    native_repos: frozenset[str]


def build_definitions() -> dg.Definitions:
    try:
        config, version = resources.config(), _current_version()
    except LedgerError:
        # The graph can be shown meanwhile, and the sensor adds the rest when the ledger is back.
        config, version = resources.settings(), _Version((), frozenset())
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


def _current_version() -> _Version:
    config = resources.config()
    manifests = tuple(manifest_stamp(config, repo) for repo in config.repos)
    with resources.ledger().read() as db:
        return _Version(manifests, native_repos(db))


def _manifest_sensor(loaded: _Version, links: LoadedLinks, findings: Findings) -> dg.SensorDefinition:
    reloader = Reloader()

    @dg.sensor(minimum_interval_seconds=20, default_status=dg.DefaultSensorStatus.RUNNING)
    def fsc_dbt_manifests(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Reloads this code location when a manifest or a native row changes, and reports bad manifests."""
        version, newer_links = _current_version(), links.newer()
        if version != loaded or newer_links:
            reloader.request(context, (version, newer_links))
            return dg.SkipReason("The graph has changed, so this location must reload.")
        problems = findings.with_staleness(resources.config())
        with resources.ledger().read() as db:
            have_changed = system_state.manifest_problems(db) != problems
        if have_changed:
            with resources.ledger().write() as db:
                system_state.save_manifest_problems(db, problems)
        return dg.SkipReason("Nothing has changed.")

    return fsc_dbt_manifests


class _BuiltOnDemand(dg.RepositoryData):
    """A slot's worker asks only for `dbt_command`, so it reads no manifest, however large the fleet."""

    @cached_property
    def _built(self) -> dg.RepositoryDefinition:
        # The graph lives as long as the process. Searching it for garbage would add a third to a large load.
        gc.disable()
        try:
            built = build_definitions().get_repository_def()
            built.load_all_definitions()
            gc.freeze()
            return built
        finally:
            gc.enable()

    def get_job(self, job_name: str) -> dg.JobDefinition:
        return dbt_command if job_name == dbt_command.name else self._built.get_job(job_name)

    def get_all_jobs(self) -> Sequence[dg.JobDefinition]:
        return self._built.get_all_jobs()

    def get_all_schedules(self) -> Sequence[dg.ScheduleDefinition]:
        return self._built.schedule_defs

    def get_all_sensors(self) -> Sequence[dg.SensorDefinition]:
        return self._built.sensor_defs

    def get_assets_defs_by_key(self) -> Mapping[dg.AssetKey, dg.AssetsDefinition]:
        return self._built.assets_defs_by_key

    def get_asset_checks_defs_by_key(self) -> Mapping[dg.AssetCheckKey, dg.AssetChecksDefinition]:
        return self._built.asset_checks_defs_by_key

    def get_top_level_resources(self) -> Mapping[str, dg.ResourceDefinition]:
        return {}

    def get_env_vars_by_top_level_resource(self) -> Mapping[str, Set[str]]:
        return {}


# The name that Dagster gives to plain `Definitions`. It stores the switches under it.
@dg.repository(name="__repository__")  # type: ignore[arg-type]
def defs() -> dg.RepositoryData:
    return _BuiltOnDemand()
