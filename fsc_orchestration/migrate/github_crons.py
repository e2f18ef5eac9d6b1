"""Moving a workflow's GitHub crons into the CSV, unless a dispatch would not do the same."""

from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise

from fsc_orchestration.migrate.model import Checkout
from fsc_orchestration.migrate.workflow_edit import without_schedule
from fsc_orchestration.schedules.cron import parse_cron
from fsc_orchestration.schedules.csv_columns import read_timezone
from fsc_orchestration.schedules.lint import first_clash
from fsc_orchestration.schedules.model import Mistake, Trigger, quoted
from fsc_orchestration.schedules.workflow_file import GitHubCron, WorkflowFile, event_tests

_GITHUBS_LEAST_MINUTES = 5
_BY_HAND = "Or write its row yourself, and remove the cron."


def move_crons(checkout: Checkout, file: str, workflow: WorkflowFile, now: datetime) -> str:
    """Return the file's new text. Either all of its crons move, or none."""
    objections = [
        *event_tests(workflow, checkout.files),
        *((workflow.path, mistake) for mistake in _inputs_that_would_apply(workflow)),
    ]
    try:
        triggers = [_trigger(entry) for entry in workflow.crons]
        edited = without_schedule(workflow)
        rows = checkout.rows(file)
        for trigger in triggers:
            live = (row.trigger for row in rows if row.enabled is not False)
            if any(first_clash([other, trigger], now) for other in live):
                raise Mistake(
                    "Its row asks for another ref, inputs or command at the same minute as this cron.",
                    "Remove the cron, or move one of them by a minute.",
                    workflow.crons[0].line,
                )
    except Mistake as mistake:
        objections.append((workflow.path, mistake))
    if objections:
        for path, why in objections:
            checkout.report(path, Mistake(f"{quoted(file)} is left alone. {why.what}", why.fix, why.line))
        return workflow.text
    for trigger in triggers:
        same = [row for row in rows if row.trigger == trigger]
        if not same:
            checkout.add(file, trigger)
        elif all(row.enabled is False for row in same):
            same[0].switch(True)
    checkout.migration.crons_moved += len(triggers)
    return edited


def _trigger(entry: GitHubCron) -> Trigger:
    try:
        cron, timezone = parse_cron(entry.cron), read_timezone(entry.timezone)
    except Mistake as mistake:
        raise Mistake(mistake.what, mistake.fix, entry.line) from None
    if any(later - earlier < _GITHUBS_LEAST_MINUTES for earlier, later in pairwise(cron.minutes)):
        raise Mistake(
            f"GitHub runs {quoted(entry.cron)} at most every 5 minutes, and a row would run all its slots.",
            f"Write the cadence that you want, such as */5. {_BY_HAND}",
            entry.line,
        )
    return Trigger(cron=cron.text, timezone=timezone)


def _inputs_that_would_apply(workflow: WorkflowFile) -> Iterator[Mistake]:
    """Under GitHub's cron every input is empty."""
    for name, declared in workflow.inputs.items():
        if declared.default:
            yield Mistake(
                f"The default {quoted(declared.default)} of its input {quoted(name)} would start to apply.",
                f"Remove the default. {_BY_HAND}",
                declared.line,
            )
        elif declared.required:
            yield Mistake(
                f"Its input {quoted(name)} is required, so GitHub would refuse a dispatch without it.",
                f"Make it optional. {_BY_HAND}",
                declared.line,
            )
