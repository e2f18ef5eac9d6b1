"""Noticing that the dbt code location is out of date, and telling health about its manifests."""

from pathlib import Path
from typing import NamedTuple

from fsc_orchestration.config import Config
from fsc_orchestration.dbt.fleet import Findings
from fsc_orchestration.dbt.index import Stamp, manifest_stamp
from fsc_orchestration.dbt.native_slots import native_repos
from fsc_orchestration.ledger import facts
from fsc_orchestration.ledger.database import Ledger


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
        is_news = facts.MANIFEST_PROBLEMS.get(db) != problems
    if is_news:
        with ledger.write() as db:
            facts.MANIFEST_PROBLEMS.set(db, problems)
