"""`fsc audit`: what GitHub's cron has cost, before anything is changed."""

import re
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Annotated

import typer

from fsc_orchestration.audit.lateness import Lateness
from fsc_orchestration.audit.reader import Reader
from fsc_orchestration.audit.report import Audit, Note, WorkflowAudit, audit_repos, explained
from fsc_orchestration.cli.output import JsonFlag, OutFile, plain, print_json, print_table
from fsc_orchestration.cli.sources import connect, optional_config
from fsc_orchestration.errors import UserError
from fsc_orchestration.github.model import GitHubError
from fsc_orchestration.report.page import Chart, Headline, Page, Section, write_html
from fsc_orchestration.text import count_of, listed
from fsc_orchestration.times import format_duration, format_instant, utc_now

_AT_ONCE = 6
_SECONDS_BETWEEN_LINES = 5
_NAME = re.compile(r"(?:https://[^/@]+/)?([\w-]+(?:/(?!\.+/?\Z)[\w.-]+?)?)(?:\.git)?/?", re.ASCII)
_HEADINGS = ("Workflow", "Slots", "Never ran", "Failed", "Late: median", "p95", "Worst", "Notes")
_MOST_BARS = 10
_LEGEND = {
    Note.DISABLED_BY_GITHUB: "GitHub disabled it for inactivity. Slots after its last run are not counted.",
    Note.SWITCHED_OFF: "Somebody disabled it. Slots after its last run are not counted.",
    Note.NO_RUNS: "It has slots, and no scheduled run. They count only if an older run had today's cron.",
    Note.EDITED: "Its cron was added or changed in the period. Slots count from today's cron's first run.",
    Note.SHORTER: "No older scheduled run was found, so slots count from its first one.",
    Note.LONG_GAP: "Nothing ran for over a day. It may have been disabled, which GitHub does not record.",
    Note.AMBIGUOUS: "A delay can be longer than its interval, so runs may be later than is shown.",
    Note.UNCLEAR_CRON: "It is not known at which times GitHub runs this cron, so slots are not counted.",
    Note.STAYS: "`fsc migrate` would leave it alone. --json gives the reason.",
}


def audit(
    names: Annotated[
        list[str], typer.Argument(metavar="OWNER[/REPO]...", help="An organization, a user, or single repos.")
    ],
    days: Annotated[int, typer.Option(min=1, max=90, help="How far to look back.")] = 30,
    out: OutFile = None,
    as_json: JsonFlag = False,
) -> None:
    """Show how late GitHub's cron has been, and what never ran. It needs only a token that can read."""
    config, now = optional_config(), utc_now()
    if not any(map(config.variable, ("GITHUB_TOKEN", "GITHUB_APP_ID", *config.github.tokens.values()))):
        raise UserError(
            "Set GITHUB_TOKEN to a token that can read Actions and Contents: `gh auth token` gives one."
        )
    reader = Reader(connect(config))
    repos = {repo.lower(): repo for name in names for repo in _repos_named(reader, name)}
    since = now - timedelta(days=days)
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        try:
            result = audit_repos(reader, list(repos.values()), since, now, pool, _Progress())
        finally:
            reader.stop()
    if as_json:
        print_json(result)
    else:
        _print_workflows(result.workflows)
        _print_summary(result, days)
    if out:
        write_html(_page(result, days), out)
    if result.unread:
        raise typer.Exit(1)


def _repos_named(reader: Reader, text: str) -> list[str]:
    if not (match := _NAME.fullmatch(text.strip())):
        raise UserError("Name an owner or a repo on GitHub, such as acme or acme/models.")
    try:
        repos = [match[1]] if "/" in match[1] else reader.repos_of(match[1])
    except GitHubError as error:
        raise UserError(f"The repos of {match[1]} could not be listed. {explained(error)}") from None
    if not repos:
        raise UserError(f"{match[1]} has no repo that this token can see. Check which repos it was made for.")
    return repos


class _Progress:
    """One line that is rewritten in a terminal, and a line every few seconds in a log."""

    def __init__(self) -> None:
        self._last = 0.0

    def __call__(self, noun: str, done: int, total: int) -> None:
        line = f"Reading {noun}: {done:,} of {total:,}"
        if sys.stderr.isatty():
            typer.echo(f"\r{line if done < total else ' ' * len(line)}\r", nl=False, err=True)
        elif done == total or time.monotonic() - self._last > _SECONDS_BETWEEN_LINES:
            self._last = time.monotonic()
            typer.echo(line, err=True)


def _print_workflows(workflows: list[WorkflowAudit]) -> None:
    if not workflows:
        return
    colours = ["red" if Note.DISABLED_BY_GITHUB in own.notes else "" for own in workflows]
    print_table([heading.upper() for heading in _HEADINGS], map(_row, workflows), colours)
    typer.echo()
    if notes := _notes(workflows):
        typer.echo("".join(f"{note}: {_LEGEND[note]}\n" for note in notes))


def _row(own: WorkflowAudit) -> list[str]:
    return [
        f"{own.repo}/{own.workflow}",
        *("?" if number is None else f"{number:,}" for number in (own.slots, own.never_ran, own.failed)),
        *_durations(own.lateness),
        ", ".join(own.notes),
    ]


def _notes(workflows: list[WorkflowAudit]) -> list[Note]:
    return [note for note in Note if any(note in own.notes for own in workflows)]


def _durations(lateness: Lateness | None) -> list[str]:
    if lateness is None:
        return ["-"] * 3
    seconds = (lateness.median_seconds, lateness.p95_seconds, lateness.worst_seconds)
    return [format_duration(timedelta(seconds=own)) for own in seconds]


def _print_summary(result: Audit, days: int) -> None:
    workflows, total = result.workflows, len(result.workflows)
    if result.repos:
        found = f"{count_of(total, 'workflow')} on GitHub's cron in {count_of(result.repos, 'repo')}"
        typer.secho(f"{found}, over the last {count_of(days, 'day')}" if total else f"{found}.", bold=True)
    if result.lateness:
        typer.echo(
            "  Late by at least: {} (median), {} (95th percentile), {} (worst)".format(
                *_durations(result.lateness)
            )
        )
    if workflows:
        slots, never_ran, runs, failed, disabled = _totals(workflows)
        typer.echo(
            f"  Never ran: {'at least ' * bool(never_ran)}{never_ran:,} of {count_of(slots, 'slot')}\n"
            f"  Failed: {failed:,} of {count_of(runs, 'run')}\n"
            f"  Disabled by GitHub: {count_of(disabled, 'workflow')}\n"
            f"  `fsc migrate` would move {result.would_move:,} of {total:,}, to judge by the workflow files"
        )
    by_reason = defaultdict(list)
    for unread in result.unread:
        by_reason[unread.reason].append(unread.name)
    for reason, unread_names in by_reason.items():
        typer.secho(plain(f"Not read, and so not counted: {listed(unread_names)}. {reason}"), fg="red")


def _totals(workflows: list[WorkflowAudit]) -> tuple[int, int, int, int, int]:
    return (
        sum(own.slots or 0 for own in workflows),
        sum(own.never_ran or 0 for own in workflows),
        sum(own.runs for own in workflows),
        sum(own.failed for own in workflows),
        sum(Note.DISABLED_BY_GITHUB in own.notes for own in workflows),
    )


def _page(result: Audit, days: int) -> Page:
    workflows, (median, p95, worst) = result.workflows, _durations(result.lateness)
    slots, never_ran, runs, failed, disabled = _totals(workflows)
    minutes = [(own.lateness.median_seconds / 60, _row(own)[0]) for own in workflows if own.lateness]
    latest = sorted(minutes, reverse=True)[:_MOST_BARS]
    chart = Chart(
        "Minutes late, median", [name for _, name in latest], {"median": [m for m, _ in latest]}, True
    )
    unread = Section(
        title="Not read, and so not counted",
        note="The figures leave these out.",
        headings=("Name", "Why"),
        rows=[(each.name, each.reason) for each in result.unread],
    )
    return Page(
        title="What GitHub's cron has cost",
        period=f"{count_of(result.repos, 'repo')}, in the {count_of(days, 'day')}"
        f" to {format_instant(result.until)}.",
        headlines=[
            Headline("Late by at least", median, f"median; 95th percentile {p95}, worst {worst}"),
            Headline("Never ran, at least", f"{never_ran:,}", f"of {count_of(slots, 'slot')}"),
            Headline("Failed", f"{failed:,}", f"of {count_of(runs, 'run')}"),
            Headline("Disabled by GitHub", f"{disabled:,}", f"of {count_of(len(workflows), 'workflow')}"),
            Headline("fsc migrate would move", f"{result.would_move:,}", "to judge by the workflow files"),
        ],
        sections=[
            *[unread] * bool(result.unread),
            Section(
                title="Workflows on GitHub's cron",
                note=" ".join(
                    ["Worst first.", *(f"“{note}”: {_LEGEND[note]}" for note in _notes(workflows))]
                ),
                headings=_HEADINGS,
                rows=[_row(own) for own in workflows],
                chart=chart if latest else None,
            ),
        ],
    )
