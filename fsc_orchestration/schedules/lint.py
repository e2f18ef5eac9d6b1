"""Checks across rows: GitHub's rate limits, and the `after` column."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, islice, pairwise

from fsc_orchestration.schedules.due_times import slots_between
from fsc_orchestration.schedules.model import (
    Key,
    LoadedCsv,
    Mistake,
    Problem,
    Schedule,
    nearest,
    quoted,
)

DISPATCHES_PER_HOUR = 500
"""GitHub's secondary limit on requests that create content. Whether a dispatch is one is not documented."""

_DAYS_AHEAD = 35  # Takes in every day of the week and of the month.
_DAY = 24 * 60
_MINUTE = timedelta(minutes=1)
_GAPS_COMPARED = 200
_MOST_SUGGESTIONS = 20  # Each one is a search through every name.


def check_budget(csvs: Sequence[LoadedCsv], per_minute: int, now: datetime) -> list[Problem]:
    """Warn of the busiest minute, and the busiest hour, if they are over GitHub's limits."""
    alike: dict[tuple[tuple[str | None, str, timedelta], ...], list[tuple[str, Schedule]]] = defaultdict(list)
    for loaded in csvs:
        for schedule in loaded.schedules:
            if schedule.enabled and schedule.uses_github:
                timing = tuple((row.cron, row.timezone, row.offset) for row in schedule.triggers)
                alike[timing].append((loaded.file, schedule))
    start = datetime.combine(now.astimezone(UTC), time(), UTC)
    load = _load_by_minute([(group[0][1], len(group)) for group in alike.values()], start)
    so_far = [0, *accumulate(load)]
    hourly = [later - earlier for earlier, later in zip(so_far, so_far[60:], strict=False)]
    problems = []
    for counts, limit, span, outcome in (
        (load, per_minute, "minute", "The rest wait their turn"),
        (hourly, DISPATCHES_PER_HOUR, "hour", "GitHub may slow them down"),
    ):
        if 0 < limit < (most := max(counts)):
            begins = start + counts.index(most) * _MINUTE
            ends = begins + timedelta(**{f"{span}s": 1})
            file, schedule = next(
                own[0] for own in alike.values() if any(slots_between(own[0][1], begins, ends))
            )
            mistake = Mistake(
                f"{most:,} slots are due in the {span} from {begins:%Y-%m-%d %H:%M} UTC, "
                f"this row's among them, and the rate budget is {limit}. {outcome}.",
                f"Move some to a quieter {span}; `fsc plan` lists them.",
                schedule.line,
            )
            problems.append(mistake.at(file, *schedule.key, severity="warning"))
    return problems


def _load_by_minute(schedules: Sequence[tuple[Schedule, int]], start: datetime) -> list[int]:
    # Most schedules are the same every day, and are counted for one day only.
    daily, others = [0] * _DAY, [0] * _DAY * _DAYS_AHEAD
    for schedule, copies in schedules:
        is_daily = all(
            row.timezone == "UTC" and (row.cron or "").endswith(" * * *") for row in schedule.triggers
        )
        counts = daily if is_daily else others
        for due_at, trigger in slots_between(schedule, start, start + len(counts) * _MINUTE):
            counts[(due_at - start) // _MINUTE] += 0 if trigger.dbt else copies
    return [usual + extra for usual, extra in zip(daily * _DAYS_AHEAD, others, strict=True)]


def shortest_gap(schedule: Schedule, now: datetime) -> timedelta | None:
    """Return the least time between two of the coming slots."""
    slots = islice(slots_between(schedule, now, now + timedelta(days=400)), _GAPS_COMPARED)
    return min((later - earlier for (earlier, _), (later, _) in pairwise(slots)), default=None)


def check_order(csvs: Sequence[LoadedCsv], *, whole_fleet: bool = True) -> list[Problem]:
    """Find unknown names and cycles. Without the whole fleet, other repos' workflows are taken on trust."""
    places = {s.key: (loaded.file, s.line) for loaded in csvs for s in loaded.schedules}
    upstream = {schedule.key: schedule.upstream for loaded in csvs for schedule in loaded.schedules}

    def problem(key: Key, what: str, fix: str) -> Problem:
        file, line = places[key]
        return Problem(file=file, line=line, what=what, fix=fix, repo=key.repo, workflow=key.workflow)

    problems: list[Problem] = []
    for key, unknown in _unknown(csvs, upstream, whole_fleet):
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
    stuck = dict.fromkeys(_in_cycles(upstream))
    for key in stuck:
        awaited = next(target for target in upstream[key] if target in stuck)
        what = f"{quoted(key.workflow)} is caught in a cycle of afters, through {quoted(str(awaited))}."
        problems.append(problem(key, what, "Give one workflow of the cycle a cron in place of its after."))
    return problems


def check_joins(csvs: Sequence[LoadedCsv]) -> Iterator[Problem]:
    """Warn of separate `after` rows whose workflows are due together, since `a & b` was probably meant."""
    schedules = {schedule.key: (loaded.file, schedule) for loaded in csvs for schedule in loaded.schedules}
    for file, schedule in schedules.values():
        together: dict[object, list[str]] = defaultdict(list)
        for row in schedule.triggers if schedule.enabled else ():
            if row.after in schedules and not row.also_after:
                timing = frozenset((r.cron, r.timezone, r.upstream) for r in schedules[row.after][1].triggers)
                name = str(row.after).removeprefix(f"{schedule.repo}/")
                together[row.work, timing].append(name)
        for names in (list(dict.fromkeys(names)) for names in together.values() if len(set(names)) > 1):
            yield Mistake(
                f"{quoted(schedule.workflow)} runs after each of {' and '.join(map(quoted, names))}, "
                "without waiting for the rest.",
                f"To run it once, when all have succeeded, write one row with {quoted(' & '.join(names))}.",
                schedule.line,
            ).at(file, *schedule.key, severity="warning")


def _unknown(
    csvs: Sequence[LoadedCsv], upstream: Mapping[Key, list[Key]], whole_fleet: bool
) -> Iterator[tuple[Key, Key]]:
    # A workflow whose row or file is unreadable may well exist, and has a problem of its own already.
    broken = {
        Key(p.repo, p.workflow) for r in csvs for p in r.problems if p.workflow and p.workflow in r.broken
    }
    unread = {problem.repo for loaded in csvs if not loaded.complete for problem in loaded.problems}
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


def _in_cycles(upstream: Mapping[Key, list[Key]]) -> list[Key]:
    """Return the workflows that both wait for a cycle and are waited for by one."""
    downstream: dict[Key, list[Key]] = defaultdict(list)
    for key, targets in upstream.items():
        for target in targets:
            downstream[target].append(key)
    return sorted(upstream.keys() - _sortable(upstream) - _sortable(downstream))


def _sortable(graph: Mapping[Key, list[Key]]) -> set[Key]:
    """Return the nodes that no cycle holds up."""
    sorter, nodes = TopologicalSorter(graph), set[Key]()
    with suppress(CycleError):  # The sorter still hands out all that it can.
        sorter.prepare()
    while ready := sorter.get_ready():
        nodes.update(ready)
        sorter.done(*ready)
    return nodes
