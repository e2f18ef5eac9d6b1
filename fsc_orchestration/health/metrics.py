"""Health as OpenMetrics. Every value is read from the ledger, so it needs no running scheduler."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from math import ceil
from typing import Any

from msgspec import Struct
from sqlalchemy import Connection

from fsc_orchestration.github.rate_limit import DEFAULT_CREDENTIAL, ApiStatus, read_api_statuses
from fsc_orchestration.health.model import Condition
from fsc_orchestration.health.report import Report, report
from fsc_orchestration.ledger.slots import lags_since, outcomes_since

_WINDOW = timedelta(hours=1)
_OUTCOME_WINDOW = timedelta(days=1)
_QUANTILES = (0.5, 0.99, 1.0)


class Sample(Struct, frozen=True):
    labels: dict[str, str]
    value: float


class Gauge(Struct, frozen=True):
    name: str
    help: str
    samples: list[Sample]


def read_gauges(db: Connection, now: datetime) -> list[Gauge]:
    return [*_health(report(db, now)), *_traffic(db, now), *_budget(db, now)]


def registry_of(read: Callable[[], Sequence[Gauge]]) -> Any:
    """Give a prometheus_client registry that reads the gauges anew for each scrape."""
    from prometheus_client import CollectorRegistry
    from prometheus_client.metrics_core import Metric

    class Live(CollectorRegistry):
        def collect(self) -> Iterator[Metric]:
            for gauge in read():
                metric = Metric(gauge.name, gauge.help, "gauge")
                for sample in gauge.samples:
                    metric.add_sample(gauge.name, sample.labels, sample.value)
                yield metric

    return Live()


def healthy_gauge(is_healthy: bool) -> Gauge:
    return _single("fsc_healthy", "1 when `fsc status` exits 0.", is_healthy)


def _health(state: Report) -> Iterator[Gauge]:
    yield healthy_gauge(state.healthy)
    up = ((sensor.name, not sensor.is_quiet) for sensor in state.sensors)
    yield _by("fsc_sensor_up", "1 while the sensor keeps doing its work.", "sensor", up)
    conditions = Counter(verdict.condition for verdict in state.schedules)
    counts = ((condition.value, conditions[condition]) for condition in Condition)
    yield _by("fsc_schedules", "Schedules in each condition.", "condition", counts)
    each = [Sample(verdict.key._asdict(), float(verdict.healthy)) for verdict in state.schedules]
    yield Gauge("fsc_schedule_healthy", "1 unless something is wrong with the schedule.", each)
    yield _single("fsc_incidents_open", "Incidents that have not recovered.", len(state.incidents))
    yield _single("fsc_alerts_waiting", "Alerts that a sink has yet to take.", state.backlog.count)
    waited = (state.at - (state.backlog.oldest or state.at)).total_seconds()
    yield _single("fsc_alerts_waiting_seconds", "Age of the oldest alert in the outbox.", waited)


def _traffic(db: Connection, now: datetime) -> Iterator[Gauge]:
    outcomes = ((state.value, count) for state, count in outcomes_since(db, now - _OUTCOME_WINDOW).items())
    yield _by("fsc_slots_last_day", "Slots that came due in the last 24 hours.", "state", outcomes)
    dispatched, started = lags_since(db, now - _WINDOW)
    yield _quantiles("fsc_dispatch_lag_seconds", "From due to dispatched, over the last hour.", dispatched)
    yield _quantiles("fsc_start_lag_seconds", "From due to the run's start, over the last hour.", started)


def _budget(db: Connection, now: datetime) -> Iterator[Gauge]:
    failing, limit, left = [], [], []
    for name, status in sorted(({DEFAULT_CREDENTIAL: ApiStatus()} | read_api_statuses(db)).items()):
        labels = {} if name == DEFAULT_CREDENTIAL else {"credential": name}
        failing.append(Sample(labels, float(bool(status.failing_since))))
        if status.limit:
            limit.append(Sample(labels, float(status.limit)))
            left.append(Sample(labels, float(round(status.share_left(now) * status.limit))))
    yield Gauge("fsc_github_failing", "1 when GitHub's last answer was an error.", failing)
    if limit:
        yield Gauge("fsc_github_budget_limit", "Requests that GitHub allows in an hour.", limit)
        yield Gauge("fsc_github_budget_remaining", "Requests left in this hour.", left)


def _single(name: str, about: str, value: float) -> Gauge:
    return Gauge(name, about, [Sample({}, float(value))])


def _by(name: str, about: str, label: str, values: Iterable[tuple[str, float]]) -> Gauge:
    return Gauge(name, about, [Sample({label: which}, float(value)) for which, value in values])


def _quantiles(name: str, about: str, lags: Sequence[timedelta]) -> Gauge:
    ordered = sorted(lag.total_seconds() for lag in lags)
    values = ((str(q), ordered[ceil(q * len(ordered)) - 1]) for q in _QUANTILES if ordered)
    return _by(name, about, "quantile", values)
