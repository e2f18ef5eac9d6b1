"""Loading every repo's manifest as one graph, with all that is wrong in them."""

from collections.abc import Mapping
from typing import NamedTuple

from fsc_orchestration.config import Config
from fsc_orchestration.dbt.index import load_indexes
from fsc_orchestration.dbt.lineage import Lineage
from fsc_orchestration.dbt.staleness import stale_manifests
from fsc_orchestration.schedules.model import Problem


class Findings(NamedTuple):
    """The small part of a load that stays in memory."""

    problems: tuple[Problem, ...]
    checksums: Mapping[str, Mapping[str, str]]

    def with_staleness(self, config: Config) -> tuple[Problem, ...]:
        return (*self.problems, *stale_manifests(config, self.checksums))


def load_fleet(config: Config) -> tuple[Lineage, Findings]:
    indexes = load_indexes(config)
    lineage = Lineage(indexes.by_repo)
    checksums = {repo: index.checksums for repo, index in indexes.by_repo.items()}
    return lineage, Findings((*indexes.problems, *lineage.double_claims()), checksums)
