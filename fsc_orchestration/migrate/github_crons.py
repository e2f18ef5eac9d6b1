"""Turning a workflow's GitHub crons into rows whose runs do what the crons' runs did."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import pairwise

from msgspec.structs import replace

from fsc_orchestration.migrate.workflow_edit import with_marker, without_schedule
from fsc_orchestration.migrate.yaml_edit import with_edits
from fsc_orchestration.schedules.cron import parse_cron
from fsc_orchestration.schedules.csv_columns import MAX_INPUTS, read_timezone
from fsc_orchestration.schedules.event_expressions import BY_HAND, MARKER, Difference, Edit, Run
from fsc_orchestration.schedules.event_reads import find_differences, reads_its_cron
from fsc_orchestration.schedules.model import Mistake, Trigger, quoted
from fsc_orchestration.schedules.workflow_file import GitHubCron, WorkflowFile, Workflows, parse_workflow

GITHUBS_LEAST_MINUTES = 5

_PLACEHOLDERS = {"boolean": "false", "number": "0"}


@dataclass(frozen=True)
class Move:
    """All of a workflow's crons move, or there are obstacles and none does."""

    triggers: Sequence[Trigger] = ()
    edited: Sequence[WorkflowFile] = ()
    """The files that it calls come first, so that writing may stop at any point."""
    obstacles: Sequence[tuple[str, Mistake]] = ()
    """Each with the path of its file."""


def plan_move(workflow: WorkflowFile, repo: Workflows, scripts: Mapping[str, str], now: datetime) -> Move:
    """`scripts` are the repo's other files that read the event."""
    try:
        inputs = dict(_placeholders(workflow))
        triggers = [replace(_trigger(entry, now), inputs=inputs) for entry in workflow.crons]
        moved = parse_workflow(workflow.path, without_schedule(workflow))
        repo = repo.edited([moved])
        if not find_differences(moved, repo, _runs(workflow, triggers), scripts):
            return Move(triggers, [moved])
        if len(workflow.inputs.keys() | {MARKER}) > MAX_INPUTS:
            what = f"It needs one more input, and has the {MAX_INPUTS} that GitHub allows."
            raise Mistake(what, "Remove one.", workflow.crons[0].line)
        by_cron = reads_its_cron(workflow, repo)
        triggers = [
            replace(trigger, inputs=inputs | {MARKER: entry.cron if by_cron else "true"})
            for trigger, entry in zip(triggers, workflow.crons, strict=True)
        ]
        return _with_edits(workflow, triggers, repo.edited([workflow]), scripts)
    except Mistake as mistake:
        return Move(obstacles=[(workflow.path, mistake)])


def _with_edits(
    workflow: WorkflowFile, triggers: Sequence[Trigger], repo: Workflows, scripts: Mapping[str, str]
) -> Move:
    runs = _runs(workflow, triggers)
    differences = find_differences(workflow, repo, runs, scripts)
    if obstacles := [(own.path, own.mistake) for own in differences if not own.edits]:
        return Move(obstacles=obstacles)
    edited = []
    for path, edits in _by_file(workflow, differences).items():
        file = repo.get(path)
        try:
            file = parse_workflow(path, with_edits(file.text, file.root, edits))
            if path == workflow.path:
                file = parse_workflow(path, without_schedule(file))
            # A called workflow with a button of its own declares the marker too, or linters would miss it.
            edited.append(parse_workflow(path, with_marker(file)) if file.dispatchable else file)
        except Mistake as mistake:
            return Move(obstacles=[(path, mistake)])
    if left := find_differences(edited[-1], repo.edited(edited), runs, scripts):
        what = "This would still differ after the edit that it needs."
        return Move(
            obstacles=[(left[0].path, Mistake(what, f"Simplify it. {BY_HAND}", left[0].mistake.line))]
        )
    return Move(triggers, edited)


def _by_file(workflow: WorkflowFile, differences: Sequence[Difference]) -> dict[str, list[Edit]]:
    edits: dict[str, list[Edit]] = defaultdict(list)
    for difference in differences:
        edits[difference.path] += difference.edits
    edits[workflow.path] = edits.pop(workflow.path, [])
    return edits


def _runs(workflow: WorkflowFile, triggers: Sequence[Trigger]) -> list[Run]:
    return [Run(entry.cron, trigger.inputs) for entry, trigger in zip(workflow.crons, triggers, strict=True)]


def _placeholders(workflow: WorkflowFile) -> Iterator[tuple[str, str]]:
    """GitHub refuses a dispatch without a required input. The edits keep the value from being seen."""
    for name, declared in workflow.inputs.items():
        if name.lower() == "scheduled" and declared.default.lower() in ("", "false"):
            raise Mistake(
                f"Its input {quoted(name)} looks meant for a row, yet the cron's runs do not set it.",
                f"If slots should, write the row with {name}=true in its inputs, and remove the cron. "
                "If not, rename the input.",
                declared.line,
            )
        if declared.required and not declared.default:
            if declared.type == "environment":
                what = f"Its input {quoted(name)} is required, and must name one of the repo's environments."
                raise Mistake(what, f"Give it a default. {BY_HAND}", declared.line)
            yield name, _PLACEHOLDERS.get(declared.type) or next(filter(None, declared.choices), "unused")


def _trigger(entry: GitHubCron, now: datetime) -> Trigger:
    try:
        cron, timezone = parse_cron(entry.cron), read_timezone(entry.timezone)
    except Mistake as mistake:
        raise Mistake(mistake.what, mistake.fix, entry.line) from None
    if doubt := doubt_about(cron.text, now):
        raise Mistake(doubt.what, doubt.fix, entry.line)
    return Trigger(cron=cron.text, timezone=timezone)


def doubt_about(text: str, now: datetime) -> Mistake | None:
    """Say why GitHub may not run a cron at the times that a row would, or return None."""
    cron = parse_cron(text)
    if any(later - earlier < GITHUBS_LEAST_MINUTES for earlier, later in pairwise(cron.minutes)):
        return Mistake(
            f"GitHub runs {quoted(text)} at most every 5 minutes, and a row would run all its slots.",
            f"Write the cadence that you want, such as */5. {BY_HAND}",
        )
    if not re.fullmatch(r"(\S+ ){2}(\*/\S+ \S+ (?!\*$)\S+|(?!\* )\S+ \S+ \*/\S+)", cron.text):
        return None
    minute, hour, day, month, weekday = cron.text.split()
    only_day, only_weekday = f"{minute} {hour} {day} {month} *", f"{minute} {hour} * {month} {weekday}"
    year = [date(now.year, 1, 1) + timedelta(days=number) for number in range(365)]
    days, weekdays = (
        {own for own in year if parse_cron(one).fires_on(own)} for one in (only_day, only_weekday)
    )
    if days & weekdays == {own for own in year if cron.fires_on(own)}:
        return None
    either = f"{minute} {hour} {day.replace('*', '1-31')} {month} {weekday.replace('*', '0-6')}"
    return Mistake(
        f"{quoted(text)} has two readings, and GitHub does not say which it takes: days that fit either the "
        f"day or the weekday ({len(days | weekdays)} days in {now.year}), or both ({len(days & weekdays)}).",
        f"For either, write {quoted(either)}. For both, write "
        f"{quoted(only_weekday if len(weekdays) < len(days) else only_day)}, and let the workflow stop early "
        "on the other days.",
    )
