"""Every repo's models as one graph, without cycles."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from fsc_orchestration.config import Config
from fsc_orchestration.dbt.manifest.cache import Checksums, load_indexes, stale_manifests
from fsc_orchestration.dbt.manifest.layout import project_label
from fsc_orchestration.dbt.manifest.parser import Index, Node, RelationKey, dotted
from fsc_orchestration.schedules.model import Problem


class Edge(NamedTuple):
    reader: RelationKey
    parent: RelationKey


class Built(NamedTuple):
    repo: str
    node: Node

    @property
    def project(self) -> tuple[str, str]:
        return self.repo, self.node.project

    @property
    def label(self) -> str:
        return project_label(self.repo, self.node.project)


def _imports(node: Node, original: Node) -> bool:
    """Whether `node` is only `original`, in a project that installs the original's project as a package."""
    return node.id == original.id and node.is_from_package and not original.is_from_package


class Lineage:
    """Repos are taken in order of name, so nothing here depends on their order in fsc.toml."""

    def __init__(self, indexes: Mapping[str, Index]) -> None:
        self.indexes = dict(sorted(indexes.items()))
        self.built: dict[RelationKey, Built] = {}
        self._duplicates: list[Built] = []
        for repo, index in self.indexes.items():
            for node in index.nodes:
                claim = Built(repo, node)
                if (first := self.built.setdefault(node.key, claim)) is not claim:
                    if _imports(first.node, node):
                        self.built[node.key], claim = claim, first
                    self._duplicates.append(claim)

    @cached_property
    def outside(self) -> dict[RelationKey, Node]:
        """The sources that some node reads and no repo builds."""
        read = {key for _, node in self.built.values() for key in node.sources} - self.built.keys()
        sources = (source for index in reversed(self.indexes.values()) for source in index.sources)
        return {source.key: source for source in sources if source.key in read}

    @cached_property
    def cuts(self) -> dict[Edge, list[RelationKey]]:
        within: list[Edge] = []
        across: list[Edge] = []
        for key, (repo, node) in self.built.items():
            for parent in node.parents:
                if other := self.built.get(parent):
                    is_own_ref = (
                        other.repo == repo and other.node.project == node.project and parent in node.refs
                    )
                    (within if is_own_ref else across).append(Edge(key, parent))
        return cut_cycles(sorted(across), firm=within)

    def parents(self, node: Node) -> list[RelationKey]:
        return [parent for parent in node.parents if (node.key, parent) not in self.cuts]

    def repos_downstream(self, keys: Iterable[RelationKey]) -> set[str]:
        """The repos that read any of `keys`, directly or through other models."""
        readers: dict[RelationKey, list[Built]] = defaultdict(list)
        for each in (*self.built.values(), *self._duplicates):
            for parent in each.node.parents:
                readers[parent].append(each)
        waiting, repos = list(keys), set()
        while waiting:
            for repo, node in readers.pop(waiting.pop(), ()):
                repos.add(repo)
                waiting.append(node.key)
        return repos

    def double_claims(self) -> list[Problem]:
        """Report relations that two projects build, once for each pair: a shared database gives hundreds."""
        by_pair: dict[tuple[str, str], list[Built]] = defaultdict(list)
        for claim in self._duplicates:
            if not _imports(claim.node, (owner := self.built[claim.node.key]).node):
                by_pair[owner.label, claim.label].append(claim)
        return [
            Problem(
                file=node.file,
                line=1,
                what=f"{dotted(node.key)}{f' and {len(more)} more' if more else ''}: built by"
                f" both {first} ({self.built[node.key].node.file}) and {second}."
                " The graph shows the former's.",
                fix="Give one of them another database, schema or alias,"
                " or check each repo's `env`, `dbt_target` and `dbt_projects` in fsc.toml.",
                repo=repo,
            )
            for (first, second), ((repo, node), *more) in by_pair.items()
        ]

    def cut_warnings(self) -> list[Problem]:
        return [
            Problem(
                file=self.built[reader].node.file,
                line=1,
                what=f"{dotted(reader)} reads {dotted(parent)}, which closes a cycle of {len(cycle)} in"
                f" {', '.join(sorted({self.built[key].repo for key in cycle}))}.",
                fix="The graph leaves this edge out. No run is affected.",
                severity="warning",
                repo=self.built[reader].repo,
            )
            for (reader, parent), cycle in self.cuts.items()
        ]


class Findings(NamedTuple):
    """The problems found while loading, and the checksums that later tell whether a manifest is stale."""

    problems: tuple[Problem, ...]
    checksums: Mapping[str, Checksums]

    def with_staleness(self, config: Config) -> tuple[Problem, ...]:
        return (*self.problems, *stale_manifests(config, self.checksums))


def load_fleet(config: Config) -> tuple[Lineage, Findings]:
    indexes = load_indexes(config)
    lineage = Lineage(indexes.by_repo)
    checksums = {repo: index.checksums for repo, index in indexes.by_repo.items()}
    return lineage, Findings((*indexes.problems, *lineage.double_claims()), checksums)


def cut_cycles(edges: Sequence[Edge], firm: Sequence[Edge] = ()) -> dict[Edge, list[RelationKey]]:
    """Keep each edge, in order, unless it closes a cycle. Return those cut, each with its cycle's nodes.

    A `firm` edge is cut only where firm edges alone make a cycle.
    """
    every = [*firm, *edges]
    # Only a node that is both downstream and upstream of a cycle can be on one.
    suspects = _downstream_of_cycles(every)
    suspects = _downstream_of_cycles(Edge(parent, reader) for reader, parent in every if parent in suspects)
    firm = [edge for edge in firm if edge.reader in suspects and edge.parent in suspects]
    cuts = cut_cycles(firm) if firm else {}
    kept: dict[RelationKey, list[RelationKey]] = defaultdict(list)
    for edge in firm:
        if edge not in cuts:
            kept[edge.reader].append(edge.parent)
    for edge in edges:
        if edge.reader in suspects and edge.parent in suspects:
            if cycle := _shortest_path(kept, edge.parent, edge.reader):
                cuts[edge] = cycle
            else:
                kept[edge.reader].append(edge.parent)
    return cuts


def _downstream_of_cycles(edges: Iterable[Edge]) -> set[RelationKey]:
    """Return the nodes that a topological sort never reaches."""
    sorter, blocked = TopologicalSorter[RelationKey](), set()
    for reader, parent in edges:
        sorter.add(reader, parent)
        blocked.add(reader)
    with suppress(CycleError):  # It still gives the nodes that no cycle blocks.
        sorter.prepare()
    while ready := sorter.get_ready():
        sorter.done(*ready)
        blocked.difference_update(ready)
    return blocked


def _shortest_path(
    parents: Mapping[RelationKey, Sequence[RelationKey]], start: RelationKey, goal: RelationKey
) -> list[RelationKey]:
    came_from: dict[RelationKey, RelationKey | None] = {start: None}
    waiting = deque([start])
    while waiting and goal not in came_from:
        key = waiting.popleft()
        for parent in parents.get(key, ()):
            if parent not in came_from:
                came_from[parent] = key
                waiting.append(parent)
    path = [goal] if goal in came_from else []
    while path and (previous := came_from[path[-1]]):
        path.append(previous)
    return path
