"""Choosing which edges to leave out of a graph, so that no cycle remains."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fsc_orchestration.dbt.relations import RelationKey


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
