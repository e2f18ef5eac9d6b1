"""`fsc logs`: a run's log from GitHub, without its secrets."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Annotated

import typer

from fsc_orchestration.cli.names import complete
from fsc_orchestration.cli.output import JsonFlag, as_line, plain, print_json
from fsc_orchestration.cli.service import open_service
from fsc_orchestration.dispatch.csv_sync import known_schedules
from fsc_orchestration.errors import UserError
from fsc_orchestration.github.client import GitHub, connect
from fsc_orchestration.github.model import GitHubError, Job
from fsc_orchestration.health.model import diagnosis_lines
from fsc_orchestration.health.recent_slots import works_of
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.model import Slot, State
from fsc_orchestration.ledger.wording import what_is_sent
from fsc_orchestration.schedules.names import select
from fsc_orchestration.text import hide_secrets, without_terminal_codes
from fsc_orchestration.times import format_instant

_FAILED = (State.FAILED, State.RETRYING, State.CANCELLED)
_ENDED = (*_FAILED, State.SUCCEEDED, State.SKIPPED)
_BAD_JOBS = {"failure", "timed_out", "cancelled"}
_NEWEST_SEARCHED, _MOST_LINES_OF_A_STEP, _LINES_AT_ONCE, _LONGEST_LINE = 50, 10_000, 2_000, 100_000
_STEP_BEGINS = ("##[group]Run ", "Post job cleanup.")


def logs(
    name: Annotated[str, typer.Argument(help="A workflow.", autocompletion=complete)],
    failed: Annotated[bool, typer.Option("--failed", help="Its last failed run, not its last run.")] = False,
    run: Annotated[int | None, typer.Option(metavar="ID", help="This run, by the id in its link.")] = None,
    whole: Annotated[
        bool, typer.Option("--all", help="Every job and step, not just those that failed.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Print the log of a workflow's last run: the step that failed or, if none did, the whole."""
    config, ledger = open_service()
    scheduled = known_schedules(ledger, config)
    with ledger.read() as db:
        keys = select([name], {*scheduled, *slots.recorded_keys(db)}).keys
        if len(keys) > 1:
            raise UserError(plain(f'"{name}" has {len(keys):,} workflows. Name one, such as {keys[0]}.'))
        if run:
            found = [slot for slot in slots.by_runs(db, keys[0].repo, [run]) if slot.key == keys[0]]
        else:
            found = slots.newest_in(db, keys[0], _FAILED if failed else _ENDED, _NEWEST_SEARCHED)
            # A frequent row's success must not hide the failure of a rare one, which status is showing.
            works = works_of(scheduled[keys[0]].schedule) if keys[0] in scheduled and not failed else []
            latest = (slots.newest_of_work(db, keys[0], work, 1, _ENDED) for work in works if len(works) > 1)
            found[:0] = [slot for own in latest for slot in own if slot.state is State.FAILED]
    if not (slot := next((slot for slot in found if slot.run_url), None)):
        which = f"run {run}" if run else "failed run" if failed else "finished run"
        raise UserError(plain(f"{keys[0]} has no {which} on record. `fsc history` lists its slots."))
    asked = f", with {sent}" if (sent := what_is_sent(slot)) else ""
    typer.echo(plain(f"Due at {format_instant(slot.due_at)}{asked}. {as_line(slot)}"), err=True)
    if slot.run_id is None:
        raise UserError(
            "\n".join([*_diagnosis(slot), "It ran in Dagster, which keeps its log at that link."])
        )
    github = connect(config)
    jobs = [job for job in github.jobs(slot.repo, slot.run_id) if job.conclusion != "skipped"]
    culprits = [] if whole else [job for job in jobs if job.conclusion in _BAD_JOBS]
    read = {job.id: _read(github, slot, job, config.env, whole=not culprits) for job in culprits or jobs}
    if as_json:
        print_json([{"job": job.name, "lines": list(read[job.id])} for job in culprits or jobs])
        return
    for job in culprits or jobs:
        typer.secho(plain(f"== {hide_secrets(job.name, config.env)}: {job.conclusion} =="), bold=True)
        for line in read[job.id]:
            print(line)


def _diagnosis(slot: Slot) -> list[str]:
    return list(map(plain, diagnosis_lines(slot.diagnosis))) if slot.diagnosis else []


def _read(github: GitHub, slot: Slot, job: Job, env: Mapping[str, str], *, whole: bool) -> Iterator[str]:
    lines = _lines(github.log(slot.repo, job.id))
    wanted = lines if whole else _failed_steps(lines)
    try:
        while some := list(islice(wanted, _LINES_AT_ONCE)):
            yield from hide_secrets(without_terminal_codes("\n".join(some)), env).split("\n")
    except GitHubError as error:
        if not error.is_gone:
            raise
        yield "GitHub has no log for this job: it never started, has not ended, or its log has expired."


def _lines(chunks: Iterable[bytes]) -> Iterator[str]:
    rest = b""
    for chunk in chunks:
        *whole, rest = (rest[-_LONGEST_LINE:] + chunk).split(b"\n")
        yield from (line.decode("utf-8-sig", errors="replace") for line in whole)
    if rest:
        yield rest.decode(errors="replace")


def _failed_steps(lines: Iterable[str]) -> Iterator[str]:
    """Give the end of each step that reports an error or, if none does, of the last step."""
    step: deque[str] = deque(maxlen=_MOST_LINES_OF_A_STEP)
    has_error = any_had = False
    for line in lines:
        if line.partition(" ")[2].startswith(_STEP_BEGINS):
            yield from step if has_error else ()
            step.clear()
            has_error = False
        step.append(line)
        has_error = has_error or "##[error]" in line
        any_had = any_had or has_error
    yield from step if has_error or not any_had else ()
