"""The report's figures, for a period and for the one before it. docs/report.md defines each."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import Any

import pandas as pd
from msgspec import Struct
from sqlalchemy import Connection

from fsc_orchestration.ledger import models, node_results, stored_schedules
from fsc_orchestration.ledger.model import Cause, State
from fsc_orchestration.ledger.models import Builder, Model
from fsc_orchestration.report.history import read_history
from fsc_orchestration.schedules.model import Key

ON_TIME_WITHIN = timedelta(minutes=1)
SLOWER_BY, SLOWER_BY_SECONDS, FEWEST_RUNS = 1.2, 30, 3
FLAKY_FROM = 3
_MOST_MODELS = 50
_NEVER_SENT = [str(state) for state in (State.TOO_LATE, State.SUPERSEDED, State.REFUSED)]
_ROW = ["name", "work"]
_LONGEST_OFFSET, _USUALLY = timedelta(hours=1), 0.9


class Totals(Struct, kw_only=True):
    """A share or a time is None when there was nothing to measure."""

    due: int
    on_time_share: float | None
    median_lag_seconds: float | None
    p95_lag_seconds: float | None
    results: int
    success_share: float | None
    recoveries: int
    median_recovery_seconds: float | None
    run_seconds: float


class Day(Struct):
    day: date
    succeeded: int
    failed: int
    late: int
    run_seconds: float


class RunTime(Struct):
    name: str
    runs: int
    seconds: float
    seconds_before: float


class Slowdown(Struct):
    name: str
    median_seconds: float
    median_seconds_before: float


class Flaky(Struct):
    name: str
    results: int
    relapses: int
    """Failures that came straight after a success."""
    passed_on_retry: int


class SlowModel(Struct):
    relation: str
    repo: str
    seconds: float


class AfterHint(Struct):
    name: str
    upstream: str
    offset_seconds: float
    median_wait_seconds: float
    """From the upstream run's end to this workflow's slot. Negative when it is mostly too early."""
    too_early: int
    slots: int


class Trends(Struct, kw_only=True):
    since: datetime
    until: datetime
    now: Totals
    before: Totals
    days: list[Day]
    slower: list[Slowdown]
    flaky: list[Flaky]
    slowest_models: list[SlowModel]
    repos: list[RunTime]
    workflows: list[RunTime]
    after_hints: list[AfterHint]


def read_trends(db: Connection, keys: Collection[Key] | None, since: datetime, until: datetime) -> Trends:
    """`keys` narrows it to some workflows."""
    both = _judged(read_history(db, keys, since - (until - since), until))
    now, before = both[both["due_at"] >= since], both[both["due_at"] < since]
    workflows = _run_times(now, before)
    timed = {
        e.key for e in stored_schedules.entries(db).values() if not any(t.after for t in e.schedule.triggers)
    }
    feeds = [(a, b) for a, b in _feeds(models.builders(db), models.read(db)) if b in timed]
    return Trends(
        since=since,
        until=until,
        now=_totals(now),
        before=_totals(before),
        days=_days(now, since, until),
        slower=_slower(now, before),
        flaky=_flaky(now),
        slowest_models=_slowest_models(db, keys, since, until),
        repos=_by_repo(workflows),
        workflows=workflows,
        after_hints=sorted(
            _after_hints(now, feeds), key=lambda hint: (-hint.too_early, -hint.median_wait_seconds)
        ),
    )


def _judged(slots: pd.DataFrame) -> pd.DataFrame:
    """Add what can be told of a slot by itself, and from its row's results before it."""
    was_not_sent, is_timed = slots["state"].isin(_NEVER_SENT), slots["cause"] == Cause.SCHEDULE
    lag = (slots["sent_at"] - slots["due_at"]).dt.total_seconds().where(is_timed & ~was_not_sent)
    results = slots.loc[slots["is_result"], [*_ROW, "is_success"]].assign(
        at=slots["ended_at"].fillna(slots["sent_at"]).fillna(slots["due_at"])
    )
    results = results.sort_values("at", kind="stable")
    row = results.groupby(_ROW, observed=True).ngroup()
    # 1 for a success after a failure, and -1 for the reverse.
    turn = results["is_success"].astype(float).groupby(row).diff()
    failing_since = results["at"].where(~results["is_success"] & (turn != 0)).groupby(row).ffill()
    return slots.assign(
        lag=lag,
        is_due=lag.notna() | (is_timed & was_not_sent),
        is_on_time=lag <= ON_TIME_WITHIN.total_seconds(),
        is_relapse=(turn < 0).reindex(slots.index, fill_value=False),
        recovery=(results["at"] - failing_since).dt.total_seconds().where(turn > 0),
    )


def _number(value: Any) -> float | None:
    return None if pd.isna(value) else float(value)


def _totals(slots: pd.DataFrame) -> Totals:
    return Totals(
        due=int(slots["is_due"].sum()),
        on_time_share=_number(slots["is_on_time"][slots["is_due"]].mean()),
        median_lag_seconds=_number(slots["lag"].quantile(0.5)),
        p95_lag_seconds=_number(slots["lag"].quantile(0.95, interpolation="higher")),
        results=int(slots["is_result"].sum()),
        success_share=_number(slots["is_success"][slots["is_result"]].mean()),
        recoveries=int(slots["recovery"].count()),
        median_recovery_seconds=_number(slots["recovery"].quantile(0.5)),
        run_seconds=float(slots["seconds"].sum()),
    )


def _days(slots: pd.DataFrame, since: datetime, until: datetime) -> list[Day]:
    counts = pd.DataFrame(
        {
            "succeeded": slots["is_success"],
            "failed": slots["is_result"] & ~slots["is_success"],
            "late": slots["is_due"] & ~slots["is_on_time"],
            "seconds": slots["seconds"],
        }
    )
    days = pd.date_range(since, until - timedelta.resolution, normalize=True)
    sums = counts.groupby(slots["due_at"].dt.floor("D")).sum().reindex(days, fill_value=0)
    return [Day(day.date(), *figures) for day, *figures in sums.itertuples()]


def _run_times(now: pd.DataFrame, before: pd.DataFrame) -> list[RunTime]:
    figures = now.groupby("name", observed=False).agg(
        runs=("last_seconds", "count"), seconds=("seconds", "sum")
    )
    figures["before"] = before.groupby("name", observed=False)["seconds"].sum()
    found = (RunTime(*row) for row in figures.itertuples())
    return sorted(
        (each for each in found if each.runs or each.seconds_before), key=lambda each: -each.seconds
    )


def _by_repo(workflows: Sequence[RunTime]) -> list[RunTime]:
    repos: dict[str, RunTime] = {}
    for each in workflows:
        name = each.name.rpartition("/")[0]
        repo = repos.setdefault(name, RunTime(name, 0, 0, 0))
        repo.runs += each.runs
        repo.seconds += each.seconds
        repo.seconds_before += each.seconds_before
    return sorted(repos.values(), key=lambda repo: -repo.seconds)


def _slower(now: pd.DataFrame, before: pd.DataFrame) -> list[Slowdown]:
    """Each row is compared with itself, so that a new weekly full refresh is no slowdown."""

    def medians(slots: pd.DataFrame) -> pd.Series[float]:
        # A retry runs only the jobs that failed.
        whole = slots.loc[slots["is_success"] & (slots["attempt"] == 1), [*_ROW, "last_seconds"]]
        times = whole.groupby(_ROW, observed=True)["last_seconds"]
        return times.median()[times.count() >= FEWEST_RUNS]

    pairs = pd.concat([medians(now), medians(before)], axis=1, join="inner")
    slower = (
        Slowdown(name, new, old)
        for (name, _), new, old in pairs.itertuples()
        if new >= max(old * SLOWER_BY, old + SLOWER_BY_SECONDS)
    )
    return sorted(slower, key=lambda each: each.median_seconds_before - each.median_seconds)


def _flaky(slots: pd.DataFrame) -> list[Flaky]:
    counts = slots[["is_result", "is_relapse"]].assign(retried=slots["is_success"] & (slots["attempt"] > 1))
    found = (Flaky(*row) for row in counts.groupby(slots["name"], observed=True).sum().itertuples())
    flaky = (each for each in found if each.relapses + each.passed_on_retry >= FLAKY_FROM)
    return sorted(flaky, key=lambda each: -(each.relapses + each.passed_on_retry) / each.results)


def _slowest_models(
    db: Connection, keys: Collection[Key] | None, since: datetime, until: datetime
) -> list[SlowModel]:
    built = (
        SlowModel(result.relation, result.repo, result.seconds)
        for result in node_results.of_models(db)
        if result.status is node_results.Status.BUILT
        and result.seconds
        and since <= result.finished_at < until
        if keys is None or Key(result.repo, result.workflow or "") in keys
    )
    return sorted(built, key=lambda model: -model.seconds)[:_MOST_MODELS]


def _feeds(builders: Sequence[Builder], known: Mapping[str, Model]) -> list[tuple[Key, Key]]:
    """Give each pair in which the second workflow reads a table that the first builds, and it does not."""
    built_by: dict[str, set[Key]] = defaultdict(set)
    for builder in builders:
        for relation in builder.builds:
            built_by[relation].add(builder.key)
    pairs = {
        (upstream, builder.key)
        for builder in builders
        for relation in known.keys() & builder.builds
        for parent in known[relation].parents
        if builder.key not in built_by[parent]
        for upstream in built_by[parent]
    }
    return sorted(pairs)


def _after_hints(slots: pd.DataFrame, feeds: Sequence[tuple[Key, Key]]) -> Iterator[AfterHint]:
    """Find pairs that are due equally often, one a fixed number of minutes behind the other."""
    ran = slots.loc[
        (slots["cause"] == Cause.SCHEDULE) & slots["ended_at"].notna(), ["name", "due_at", "ended_at"]
    ]
    by_name = dict(iter(ran.groupby("name", observed=True))) if feeds else {}
    for upstream, key in feeds:
        theirs, own = by_name.get(str(upstream)), by_name.get(str(key))
        if theirs is None or own is None or len(own) < max(FEWEST_RUNS, len(theirs) * _USUALLY - 1):
            continue
        pairs = pd.merge_asof(
            own[["due_at"]], theirs.assign(their_due_at=theirs["due_at"]), on="due_at"
        ).dropna()
        offsets = pairs["due_at"] - pairs["their_due_at"]
        if (
            pairs.empty
            or (usual := offsets.mode()[0]) >= _LONGEST_OFFSET
            or (offsets == usual).mean() < _USUALLY
        ):
            continue
        waits = (pairs["due_at"] - pairs["ended_at"])[offsets == usual].dt.total_seconds()
        yield AfterHint(
            str(key),
            str(upstream),
            usual.total_seconds(),
            float(waits.median()),
            int((waits < 0).sum()),
            len(waits),
        )
