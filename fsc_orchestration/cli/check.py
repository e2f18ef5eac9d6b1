"""`fsc check`: every mistake in the schedules, before it costs a run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated

import typer
from msgspec import structs

from fsc_orchestration.cli.output import JsonFlag, plain, print_annotations, print_json, print_problems
from fsc_orchestration.cli.sources import NO_OWNER, CsvArguments, Source, Sources, connect, find_sources
from fsc_orchestration.config import Config
from fsc_orchestration.errors import UserError
from fsc_orchestration.github.model import GitHubError
from fsc_orchestration.schedules.lint import check_budget, check_joins, check_order
from fsc_orchestration.schedules.loader import SEED_PATHS
from fsc_orchestration.schedules.model import LoadedCsv, Mistake, Problem
from fsc_orchestration.schedules.repo_files import ignored_by_git
from fsc_orchestration.schedules.workflow_file import Workflows
from fsc_orchestration.schedules.workflow_lint import check_workflows
from fsc_orchestration.text import count_of
from fsc_orchestration.times import utc_now


def check(
    csvs: CsvArguments = None,
    github: Annotated[
        bool, typer.Option("--github", help="Also ask GitHub about rights, disabled workflows and run times.")
    ] = False,
    annotate: Annotated[
        bool, typer.Option("--annotate", envvar="GITHUB_ACTIONS", help="Print GitHub Actions annotations.")
    ] = False,
    test_alert: Annotated[
        bool, typer.Option("--test-alert", help="Also send an alert to every sink.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Find mistakes in the schedules. Exits with 1 on an error, and with 0 on warnings alone."""
    selection, now = find_sources(csvs), utc_now()
    read = selection.each(lambda source: _check_repo(source, now, is_listed=selection.whole_fleet))
    sources = {source.repo.name: source for source in selection.sources}
    by_repo = {name: own.loaded for name, own in zip(sources, read, strict=True)}
    readings = list(by_repo.values())
    found = [
        *(problem for own in read for problem in own.problems),
        *check_order(readings, whole_fleet=selection.whole_fleet),
        *check_joins(readings),
        *check_budget(readings, selection.config.github.dispatches_per_minute, now),
        *_check_dbt(selection, by_repo),
        *(_ask_github(selection, by_repo, now) if github else ()),
    ]
    problems = sorted(
        (sources[problem.repo].located(problem) for problem in found),
        key=lambda problem: (problem.severity != "error", problem.file, problem.line),
    )
    errors = sum(problem.severity == "error" for problem in problems)
    if as_json:
        print_json(problems)
    else:
        (print_annotations if annotate else print_problems)(problems)
        typer.echo(_summary(readings, errors, len(problems) - errors))
        if on_cron := sum(own.on_cron for own in read):
            typer.echo(f"Still on GitHub's cron: {count_of(on_cron, 'workflow')}. See `fsc migrate`.")
    undelivered = test_alert and not _send_test_alert(selection.config, to_stderr=as_json)
    if errors or undelivered:
        raise typer.Exit(1)


@dataclass
class _Checked:
    loaded: LoadedCsv
    problems: list[Problem]
    on_cron: int = 0
    """How many of the repo's workflows GitHub's cron starts."""


def _check_repo(source: Source, now: datetime, *, is_listed: bool) -> _Checked:
    loaded = source.read()
    checked = _Checked(loaded, list(loaded.problems))
    if not loaded.exists and not is_listed:
        fix = "Create it with `fsc migrate`. If you did, check that git has it."
        checked.problems = [structs.replace(problem, fix=fix) for problem in loaded.problems]
    try:
        if not source.lone:
            checked.problems += _check_place(source, loaded) if loaded.complete else []
            workflows = Workflows(source.files)
            checked.problems += check_workflows(source.repo, loaded, workflows, now)
            checked.on_cron = len(workflows.on_cron())
    except GitHubError as error:
        checked.problems += [source.unreachable(error)] if loaded.complete else []
    except Mistake as mistake:
        checked.problems.append(mistake.at(loaded.file, source.repo.name))
    return checked


def _check_place(source: Source, loaded: LoadedCsv) -> Iterator[Problem]:
    """Find a CSV that looks right here, and that the scheduler would never see."""
    repo = source.repo
    if repo.path and (repo.path / ".git").exists() and ignored_by_git(repo.path, [loaded.file]):
        what = "Git ignores this file, so a commit would leave it out and its rows would not run."
        yield Mistake(what, "Add it with `git add --force`.").at(loaded.file, repo.name)
    for path in () if repo.schedules else SEED_PATHS[SEED_PATHS.index(loaded.file) + 1 :]:
        if source.files.read(path) is not None:
            what = f"This file's rows do not run, since the repo's CSV is {loaded.file}."
            yield Mistake(what, "Move the rows there, and delete this file.").at(path, repo.name)


def _check_dbt(selection: Sources, by_repo: dict[str, LoadedCsv]) -> list[Problem]:
    from fsc_orchestration.dbt.lint import check_dbt

    # Named files have only their commands checked: the manifests are about the whole fleet.
    config = selection.config if selection.whole_fleet else replace(selection.config, repos=())
    return check_dbt(config, by_repo)


def _send_test_alert(config: Config, *, to_stderr: bool) -> bool:
    from fsc_orchestration.alerts.delivery import routing_gaps, send_test_alert

    outcomes = send_test_alert(config)
    if not outcomes:
        raise UserError("There is nowhere to send a test alert. Set FSC_ALERT_URLS.")
    for sink, delivered in outcomes:
        outcome = "was delivered." if delivered else "was not delivered. Check that URL."
        typer.echo(plain(f"The test alert to {sink} {outcome}"), err=to_stderr)
    gaps = list(routing_gaps(config))
    for gap in gaps:
        typer.echo(plain(gap), err=to_stderr)
    return not gaps and all(delivered for _, delivered in outcomes)


def _ask_github(selection: Sources, by_repo: dict[str, LoadedCsv], now: datetime) -> Iterator[Problem]:
    from fsc_orchestration.github.lint import check_on_github

    if any(name.startswith(f"{NO_OWNER}/") and not selection.config.repo(name) for name in by_repo):
        raise UserError("--github needs each repo's name. List it in fsc.toml, or run in a clone of it.")
    github = connect(selection.config)
    for problems in selection.each(
        lambda source: check_on_github(github, source.repo, by_repo[source.repo.name], now), on_github=True
    ):
        yield from problems


def _summary(readings: list[LoadedCsv], errors: int, warnings: int) -> str:
    schedules = count_of(sum(len(reading.schedules) for reading in readings), "schedule")
    found = [count_of(number, noun) for number, noun in ((errors, "error"), (warnings, "warning")) if number]
    return f"{schedules} in {count_of(len(readings), 'file')}: {', '.join(found) or 'all is well'}."
