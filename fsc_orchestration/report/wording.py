"""The figures in words: one page, which the terminal and the HTML file both show."""

from collections.abc import Sequence
from datetime import timedelta

from fsc_orchestration.report.page import Chart, Headline, Page, Section
from fsc_orchestration.report.trends import SLOWER_BY, SLOWER_BY_SECONDS, AfterHint, RunTime, Totals, Trends
from fsc_orchestration.text import count_of
from fsc_orchestration.times import format_duration, format_instant

_MOST_BARS = 10
_UNKNOWN = "unknown"


def trends_page(trends: Trends, remark: str = "") -> Page:
    days, labels = trends.days, [f"{day.day:%m-%d}" for day in trends.days]
    length, end = count_of((trends.until - trends.since).days, "day"), format_instant(trends.until)
    return Page(
        title="Schedules report",
        period=f"The {length} to {end}, against the {length} before. {remark}".strip(),
        headlines=[
            Headline(label, value, extent, f"before: {before}")
            for (label, value, extent), (_, before, _) in zip(
                _headlines(trends.now), _headlines(trends.before), strict=True
            )
        ],
        charts=[
            Chart(
                "Results a day",
                labels,
                {"succeeded": [d.succeeded for d in days], "failed": [d.failed for d in days]},
            ),
            Chart("Late or missed slots a day", labels, {"slots": [d.late for d in days]}),
            Chart("Hours of run time a day", labels, {"hours": [d.run_seconds / 3600 for d in days]}),
        ],
        sections=_sections(trends),
    )


def _headlines(totals: Totals) -> list[tuple[str, str, str]]:
    recoveries = "1 recovery" if totals.recoveries == 1 else f"{totals.recoveries:,} recoveries"
    return [
        ("Sent within a minute", _share(totals.on_time_share), f"of {count_of(totals.due, 'slot')}"),
        ("Median lag", _time(totals.median_lag_seconds), f"95th percentile {_time(totals.p95_lag_seconds)}"),
        ("Success rate", _share(totals.success_share), f"of {count_of(totals.results, 'result')}"),
        ("Time to recover", _time(totals.median_recovery_seconds), f"median of {recoveries}"),
        ("Run time", _hours(totals.run_seconds) if totals.results else _UNKNOWN, "not billed minutes"),
    ]


def _sections(trends: Trends) -> list[Section]:
    return [
        Section(
            title="What got slower",
            note=f"Rows whose median successful run grew by {SLOWER_BY - 1:.0%} and {SLOWER_BY_SECONDS} s.",
            headings=("Workflow", "Median", "Before"),
            rows=[(s.name, _time(s.median_seconds), _time(s.median_seconds_before)) for s in trends.slower],
        ),
        Section(
            title="What is flaky",
            note="Workflows that keep failing straight after a success, or pass only on a retry.",
            headings=("Workflow", "Results", "Failed after a success", "Passed on a retry"),
            rows=[
                (f.name, f"{f.results:,}", f"{f.relapses:,}", f"{f.passed_on_retry:,}") for f in trends.flaky
            ],
        ),
        Section(
            title="Waits that an “after” row would remove",
            note="Workflows that read another's tables, and follow it only by a minute offset.",
            headings=("Workflow", "Reads from", "Offset", "Usual wait", "Started too early"),
            rows=[_hint_row(hint) for hint in trends.after_hints],
        ),
        Section(
            title="Slowest models",
            note="By each model's latest build, if that was in the period.",
            headings=("Model", "Repo", "Took"),
            rows=[(model.relation, model.repo, _time(model.seconds)) for model in trends.slowest_models],
        ),
        _run_time("Repo", trends.repos),
        _run_time("Workflow", trends.workflows),
    ]


def _hint_row(hint: AfterHint) -> tuple[str, ...]:
    wait = _time(hint.median_wait_seconds) if hint.median_wait_seconds >= 0 else "none"
    return hint.name, hint.upstream, _time(hint.offset_seconds), wait, f"{hint.too_early:,} of {hint.slots:,}"


def _run_time(noun: str, found: Sequence[RunTime]) -> Section:
    top = found[:_MOST_BARS]
    hours = {"this period": [e.seconds / 3600 for e in top], "before": [e.seconds_before / 3600 for e in top]}
    return Section(
        title=f"Run time by {noun.lower()}",
        note="From each attempt's start to its end, however many jobs it had.",
        headings=(noun, "Runs", "Run time", "Before"),
        rows=[
            (each.name, f"{each.runs:,}", _hours(each.seconds), _hours(each.seconds_before)) for each in found
        ],
        chart=Chart("Hours", [each.name for each in top], hours, is_ranking=True) if len(top) > 1 else None,
    )


def _share(share: float | None) -> str:
    """Only what is whole is shown as 100%."""
    if share is None:
        return _UNKNOWN
    return "100%" if share == 1 else f"{min(share, 0.999):.1%}"


def _time(seconds: float | None) -> str:
    return _UNKNOWN if seconds is None else format_duration(timedelta(seconds=seconds))


def _hours(seconds: float) -> str:
    return f"{seconds / 3600:,.1f} h" if seconds >= 3600 else _time(seconds)
