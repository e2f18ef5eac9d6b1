"""Running dbt inside a Dagster step."""

from collections.abc import Iterator

import msgspec
from dagster import Failure

from fsc_orchestration.dbt.commands import Command, parse_commands
from fsc_orchestration.dbt.native_run import DbtFailed, run_commands
from fsc_orchestration.dbt.project import Project
from fsc_orchestration.dbt.results import Result
from fsc_orchestration.defs import runtime
from fsc_orchestration.defs.internals.dbt_invocation import read_events
from fsc_orchestration.defs.internals.dbt_runs import DIAGNOSIS
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger.records import Diagnosis
from fsc_orchestration.schedules.model import Mistake


def run_dbt(repo_name: str, commands: str | Command) -> Iterator[Result]:
    """Whatever a person can mend ends the step as a Failure that carries its diagnosis."""
    config = runtime.config()
    try:
        if (repo := config.repo(repo_name)) is None:
            raise UserError(f"{repo_name} is not in {config.file}.")
        parsed = parse_commands(commands) if isinstance(commands, str) else [commands]
        yield from run_commands(Project(config, repo), parsed, read_events)
    except DbtFailed as failed:
        raise _failure(failed.diagnosis) from None
    except (UserError, Mistake) as error:
        raise _failure(Diagnosis(error=str(error))) from None


def _failure(diagnosis: Diagnosis) -> Failure:
    return Failure(diagnosis.error, {DIAGNOSIS: msgspec.to_builtins(diagnosis)}, allow_retries=False)
