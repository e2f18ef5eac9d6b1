"""The sensor that downloads manifests from GitHub. `fsc_dbt_manifests` then reloads the graph."""

import dagster as dg

from fsc_orchestration.config import Config
from fsc_orchestration.dbt.manifest.cache import download_problem
from fsc_orchestration.dbt.manifest.download import Downloader
from fsc_orchestration.defs import resources
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.rate_limit import share_api_statuses
from fsc_orchestration.text import count_of, listed
from fsc_orchestration.times import utc_now

_WAIT_SECONDS = 3


def download_sensors(config: Config) -> list[dg.SensorDefinition]:
    downloader = Downloader(config, _github)

    @dg.sensor(minimum_interval_seconds=30, default_status=dg.DefaultSensorStatus.RUNNING)
    def fsc_dbt_downloads() -> dg.SkipReason:
        """Downloads the manifests that repos publish on GitHub, when they have changed."""
        downloader.download_due(utc_now(), _WAIT_SECONDS)
        manifests = downloader.manifests
        have = f"{sum(each.path.exists() for each in manifests)} of {count_of(len(manifests), 'manifest')}"
        failures = [problem.what for each in manifests if (problem := download_problem(each))]
        return dg.SkipReason(f"{have} downloaded. {listed(failures, ' ')}".strip())

    return [fsc_dbt_downloads] if downloader.manifests else []


def _github() -> GitHub:
    """A rate limit that the scheduler has met holds for downloads too."""
    github = resources.github()
    with resources.ledger().write() as db:
        share_api_statuses(db, github.session)
    return github
