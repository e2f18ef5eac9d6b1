"""Every repo's models as one graph, without cycles."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from fsc_orchestration.config import Config
from fsc_orchestration.dbt.manifest.cache import load_indexes, stale_manifests
from fsc_orchestration.dbt.manifest.parser import Index, Node, RelationKey, dotted
from fsc_orchestration.schedules.model import Problem


class Edge(NamedTuple):
    reader: RelationKey
    parent: RelationKey


def cut_cycles(edges: Sequence[Edge], firm: Sequence[Edge] = ()) -> dict[Edge, list[RelationKey]]:
    """Keep each edge, in order, unless it closes a cycle. Give the others, each with the cycle's nodes.

    A `firm` edge is cut only where firm edges alone make a cycle.
    """
    cuts = cut_cycles(firm) if firm else {}
    every = [*firm, *edges]
    tangled = _behind_a_cycle(every)
    tangled = _behind_a_cycle(Edge(parent, reader) for reader, parent in every if parent in tangled)
    kept: dict[RelationKey, list[RelationKey]] = defaultdict(list)
    for edge in firm:
        if edge.parent in tangled and edge not in cuts:
            kept[edge.reader].append(edge.parent)
    for edge in edges:
        if edge.reader in tangled and edge.parent in tangled:
            if cycle := _path(kept, edge.parent, edge.reader):
                cuts[edge] = cycle
            else:
                kept[edge.reader].append(edge.parent)
    return cuts


def _behind_a_cycle(edges: Iterable[Edge]) -> set[RelationKey]:
    """What is left after peeling off every node whose parents have all been peeled off."""
    readers: dict[RelationKey, list[RelationKey]] = defaultdict(list)
    unmet: dict[RelationKey, int] = defaultdict(int)
    for reader, parent in edges:
        readers[parent].append(reader)
        unmet[reader] += 1
    free = [key for key in readers if key not in unmet]
    while free:
        for reader in readers.get(free.pop(), ()):
            unmet[reader] -= 1
            if not unmet[reader]:
                free.append(reader)
    return {key for key, count in unmet.items() if count}


def _path(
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


class Built(NamedTuple):
    repo: str
    node: Node


class Lineage:
    """Repos are taken in order of name, so nothing here depends on their order in fsc.toml."""

    def __init__(self, indexes: Mapping[str, Index]) -> None:
        self.indexes = dict(sorted(indexes.items()))
        self.built: dict[RelationKey, Built] = {}
        self._latecomers: list[Built] = []
        for repo, index in self.indexes.items():
            for node in index.nodes:
                if node.key in self.built:
                    self._latecomers.append(Built(repo, node))
                else:
                    self.built[node.key] = Built(repo, node)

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
                if parent in self.built:
                    is_own_ref = parent in node.refs and self.built[parent].repo == repo
                    (within if is_own_ref else across).append(Edge(key, parent))
        return cut_cycles(sorted(across), firm=within)

    def parents(self, node: Node) -> list[RelationKey]:
        return [parent for parent in node.parents if (node.key, parent) not in self.cuts]

    def repos_downstream(self, keys: Iterable[RelationKey]) -> set[str]:
        """The repos that read any of `keys`, directly or through other models."""
        readers: dict[RelationKey, list[Built]] = defaultdict(list)
        for each in (*self.built.values(), *self._latecomers):
            for parent in each.node.parents:
                readers[parent].append(each)
        waiting, repos = list(keys), set()
        while waiting:
            for repo, node in readers.pop(waiting.pop(), ()):
                repos.add(repo)
                waiting.append(node.key)
        return repos

    def double_claims(self) -> list[Problem]:
        """One for each pair of repos: a shared database would otherwise give hundreds."""
        by_pair: dict[tuple[str, str], list[Node]] = defaultdict(list)
        for repo, node in self._latecomers:
            by_pair[self.built[node.key].repo, repo].append(node)
        return [
            Problem(
                file=nodes[0].file,
                line=1,
                what=f"{dotted(nodes[0].key)}{f' and {len(nodes) - 1} more' if nodes[1:] else ''}: built by"
                f" both {first} ({self.built[nodes[0].key].node.file}) and {second}."
                " The graph shows the former's.",
                fix="Give one of them another database, schema or alias, or check each repo's dbt_target.",
                repo=second,
            )
            for (first, second), nodes in by_pair.items()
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
