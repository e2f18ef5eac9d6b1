"""What `fsc check` has to say about dbt. It never runs dbt."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from fsc_orchestration.config import Config, Repo
from fsc_orchestration.dbt.manifest.lineage import load_fleet
from fsc_orchestration.dbt.runner.commands import parse_commands
from fsc_orchestration.dbt.runner.project import Project
from fsc_orchestration.errors import UserError
from fsc_orchestration.schedules.model import LoadedCsv, Mistake, Problem


def check_dbt(config: Config, csvs: Mapping[str, LoadedCsv]) -> list[Problem]:
    rows = [found for name, csv in csvs.items() for found in _check_rows(config, name, csv)]
    lineage, findings = load_fleet(config)
    return [*rows, *findings.with_staleness(config), *lineage.cut_warnings()]


def _check_rows(config: Config, name: str, csv: LoadedCsv) -> Iterator[Problem]:
    repo = config.repo(name)
    for schedule in csv.schedules:
        for row in schedule.triggers:
            if row.dbt is None:
                continue
            try:
                parse_commands(row.dbt)
                if repo:
                    _check_repo(config, repo, row.ref)
            except Mistake as mistake:
                yield replace(mistake.at(csv.file, schedule.repo, schedule.workflow), line=schedule.line)


def _check_repo(config: Config, repo: Repo, ref: str | None) -> None:
    try:
        Project(config, repo)
    except UserError as error:
        raise Mistake("This row's dbt command cannot run.", str(error)) from None
    if ref != repo.ref:
        raise Mistake(
            "A row with a dbt command runs the files at the repo's `path`, whatever its ref says.",
            "Leave its ref empty.",
        )
