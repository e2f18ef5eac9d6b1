"""What a run did to a node, and what that means for others. The same for GitHub's runs and for ours."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from fsc_orchestration.dbt.lineage import Lineage
from fsc_orchestration.dbt.relations import RelationKey, dotted
from fsc_orchestration.ledger.records import Diagnosis

MOST_NAMES = 500


class Status(StrEnum):
    BUILT = "built"
    PASSED = "passed"
    WARNED = "warned"
    FAILED = "failed"
    SKIPPED = "skipped"


class Result(Struct, frozen=True, kw_only=True):
    name: str
    """A test's name, or a relation as dbt printed it."""
    status: Status
    is_test: bool = False
    key: RelationKey | None = None
    """The asset that was built or tested. None: the manifest does not know it."""
    seconds: float | None = None

    @property
    def label(self) -> str:
        return dotted(self.key) if self.key and not self.is_test else self.name


def consequences(
    results: Iterable[Result], lineage: Lineage, repo: str, unreached: Iterable[RelationKey] = ()
) -> Diagnosis:
    """`unreached` are models that the run should have built, and that dbt never came to."""
    unbuilt = [result for result in results if result.status in {Status.FAILED, Status.SKIPPED}]
    models = [result for result in unbuilt if not result.is_test]
    missed = sorted(unreached)
    stale = [result.label for result in models if result.status is Status.SKIPPED] + list(map(dotted, missed))
    readers = lineage.repos_downstream([*(result.key for result in models if result.key), *missed])
    return Diagnosis(
        failed=tuple(result.label for result in unbuilt if result.status is Status.FAILED)[:MOST_NAMES],
        stale=tuple(stale[:MOST_NAMES]),
        readers=tuple(sorted(readers - {repo})),
    )
