"""What `fsc check` has to say about dbt. It never runs dbt."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from fsc_orchestration.config import Config, Repo
from fsc_orchestration.dbt.manifest.lineage import load_fleet
from fsc_orchestration.dbt.runner.commands import Command, parse_commands
from fsc_orchestration.dbt.runner.project import NotReadyError, Project
from fsc_orchestration.errors import UserError
from fsc_orchestration.schedules.model import LoadedCsv, Mistake, Problem, Severity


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
            severity: Severity = "error"
            try:
                commands = parse_commands(row.dbt)
                if repo:
                    _check_repo(config, repo, commands, row.ref)
                continue
            except UserError as error:
                mistake = Mistake("This row's dbt command cannot run.", str(error))
                severity = "warning" if isinstance(error, NotReadyError) else "error"
            except Mistake as found:
                mistake = found
            yield replace(mistake.at(csv.file, name, schedule.workflow, severity), line=schedule.line)


def _check_repo(config: Config, repo: Repo, commands: list[Command], ref: str | None) -> None:
    projects = [Project.of_command(config, repo, command) for command in commands]
    if ref != repo.ref:
        raise Mistake(
            "A row with a dbt command runs the files at the repo's `path`, whatever its ref says.",
            "Leave its ref empty.",
        )
    for project in projects:
        project.check_ready()
