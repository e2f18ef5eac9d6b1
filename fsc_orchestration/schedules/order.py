"""Checks on the `after` column, which can reach across repos."""

from collections.abc import Iterator, Mapping, Sequence

from fsc_orchestration.schedules.mistakes import nearest, quoted
from fsc_orchestration.schedules.model import Key, Problem, Reading

_MOST_SUGGESTIONS = 20  # Each one is a search through every name.
_MOST_NAMES_SHOWN = 6


def check_order(readings: Sequence[Reading], *, whole_fleet: bool = True) -> list[Problem]:
    """Find unknown names and cycles. Without the whole fleet, other repos' workflows are taken on trust."""
    places = {s.key: (reading.file, s.line) for reading in readings for s in reading.schedules}
    upstream = {
        schedule.key: list(dict.fromkeys(trigger.after for trigger in schedule.triggers if trigger.after))
        for reading in readings
        for schedule in reading.schedules
    }

    def problem(key: Key, what: str, fix: str) -> Problem:
        file, line = places[key]
        return Problem(file=file, line=line, what=what, fix=fix, repo=key.repo, workflow=key.workflow)

    problems: list[Problem] = []
    for key, unknown in _unknown(readings, upstream, whole_fleet):
        close = None
        if len(problems) < _MOST_SUGGESTIONS:
            close = _nearest_key(unknown, [other for other in upstream if other != key])
        problems.append(
            problem(
                key,
                f"{quoted(key.workflow)} runs after {quoted(str(unknown))}, which has no row.",
                f"Did you mean {quoted(close)}?"
                if close
                else "Give that workflow a row, or correct the name.",
            )
        )
    for cycle in _cycles(upstream):
        names = ", ".join(map(str, cycle[:_MOST_NAMES_SHOWN])) + (
            ", ..." if cycle[_MOST_NAMES_SHOWN:] else ""
        )
        fix = "Give one of them a cron in place of its after."
        problems += [
            problem(key, f"{quoted(key.workflow)} is in a cycle of afters: {names}.", fix) for key in cycle
        ]
    return problems


def _unknown(
    readings: Sequence[Reading], upstream: Mapping[Key, list[Key]], whole_fleet: bool
) -> Iterator[tuple[Key, Key]]:
    # A workflow whose row or file is unreadable may well exist, and has a problem of its own already.
    broken = {
        Key(p.repo, p.workflow) for r in readings for p in r.problems if p.workflow and p.workflow in r.broken
    }
    unread = {problem.repo for reading in readings if not reading.complete for problem in reading.problems}
    repos = {key.repo for key in upstream}
    for key, targets in upstream.items():
        for target in targets:
            exists = target in upstream or target in broken or target.repo in unread
            if not exists and (whole_fleet or target.repo in repos):
                yield key, target


def _nearest_key(unknown: Key, keys: Sequence[Key]) -> str | None:
    if siblings := [key.workflow for key in keys if key.repo == unknown.repo]:
        close = nearest(unknown.workflow, siblings)
        return close and str(Key(unknown.repo, close))
    return nearest(str(unknown), (str(key) for key in keys if key.workflow == unknown.workflow))


def _cycles(upstream: Mapping[Key, list[Key]]) -> Iterator[list[Key]]:
    """Give each group of workflows that wait for one another (Kosaraju's algorithm, without recursion)."""
    downstream: dict[Key, list[Key]] = {key: [] for key in upstream}
    for key, targets in upstream.items():
        for target in targets:
            if target in downstream:
                downstream[target].append(key)
    unseen = set(upstream)
    finished = [key for root in upstream for key in _depth_first(root, upstream, unseen)]
    unseen = set(upstream)
    for root in reversed(finished):
        group = sorted(_depth_first(root, downstream, unseen))
        if len(group) > 1 or (group and root in upstream[root]):
            yield group


def _depth_first(root: Key, edges: Mapping[Key, list[Key]], unseen: set[Key]) -> Iterator[Key]:
    """Give the unseen keys that root reaches, each after all that it reaches, and mark them seen."""
    stack = [(root, iter(edges[root]))] if root in unseen else []
    unseen.discard(root)
    while stack:
        _, onward = stack[-1]
        if following := next((other for other in onward if other in unseen), None):
            unseen.remove(following)
            stack.append((following, iter(edges[following])))
        else:
            yield stack.pop()[0]
