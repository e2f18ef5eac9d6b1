"""A slot as Dagster shows it: as a status, and in words, tags and metadata."""

from collections.abc import Sequence
from datetime import timedelta
from textwrap import fill, indent
from typing import Any

from dagster import DagsterRun, DagsterRunStatus, MetadataValue
from sqlalchemy import Connection

from fsc_orchestration.health.model import diagnosis_lines
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.model import Slot, State
from fsc_orchestration.ledger.wording import what_is_sent
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.times import format_duration, format_instant, parse_instant

# In the list of runs every tag takes a line, unless it begins with "dagster/" or ".dagster/".
OURS_TAG = {"dagster/fsc_managed": "workflow"}
LINK_TAG = "dagster/fsc_link"
_WORKFLOW_TAG, _DUE_TAG = ".dagster/fsc_workflow", ".dagster/fsc_due_at"
JOB_TAGS = {
    **OURS_TAG,
    # In a team's own instance, a retry would dispatch again, and a time limit would cancel the run.
    "dagster/max_retries": "0",
    "dagster/max_runtime": "0",
}

TERMINATED = (DagsterRunStatus.CANCELING, DagsterRunStatus.CANCELED)
DIAGNOSED_WITHIN = timedelta(seconds=30)
# What an asset's page and the list of runs have room for, in a window of 1280 px.
_COLUMNS, _TAG_COLUMNS = 72, 18


def ending(slot: Slot) -> DagsterRunStatus:
    """How the Dagster run of a slot's attempt ends. One whose result is not known has not succeeded."""
    if slot.state is State.SUCCEEDED:
        return DagsterRunStatus.SUCCESS
    # Cancelling the retry of a run that failed leaves that run failed.
    was_cancelled = slot.state is State.CANCELLED and slot.conclusion in {None, "cancelled"}
    if was_cancelled or slot.state in {State.SUPERSEDED, State.SKIPPED}:
        return DagsterRunStatus.CANCELED
    return DagsterRunStatus.FAILURE


def summary(slot: Slot) -> str:
    sent = f"Dispatched {format_duration(slot.lag)} after it was due." if slot.lag is not None else ""
    state = slot.state.replace("_", " ").capitalize()
    lead = "" if slot.state is State.PAUSED else f"{state}."  # Its reason says as much.
    return " ".join(filter(None, [lead, slot.reason, sent, slot.run_url]))


def gap(passed_over: Sequence[Slot]) -> str:
    first, last = (format_instant(passed_over[end].due_at) for end in (0, -1))
    return f"{len(passed_over)} slots, from {first} to {last}, did not run. {passed_over[-1].reason}"


def failure(slot: Slot) -> str:
    found = diagnosis_lines(slot.diagnosis) if slot.diagnosis else []
    return "\n".join(filter(None, [slot.reason, *found, slot.run_url]))


def run_tags(slot: Slot) -> dict[str, str]:
    name = slot.workflow
    known = {
        # The list of runs has no room for the end of the job's name, which is what tells workflows apart.
        "wf": name if len(name) <= _TAG_COLUMNS else f"…{name[1 - _TAG_COLUMNS :]}",
        _WORKFLOW_TAG: str(slot.key),
        _DUE_TAG: slot.due_at.isoformat(),
        LINK_TAG: slot.run_url,
        "dagster/fsc_lag": format_duration(slot.lag) if slot.lag is not None else None,
    }
    return JOB_TAGS | {tag: value for tag, value in known.items() if value}


def slots_named_by(db: Connection, run: DagsterRun) -> list[Slot]:
    """Give the slots of the workflow and instant in a run's tags. A re-execution copies those."""
    if _DUE_TAG not in run.tags:
        return []
    repo, _, workflow = run.tags[_WORKFLOW_TAG].rpartition("/")
    return slots.at(db, Key(repo, workflow), parse_instant(run.tags[_DUE_TAG]))


def metadata(slot: Slot) -> dict[str, MetadataValue[Any]]:
    known: dict[str, MetadataValue[Any]] = {"due at": MetadataValue.text(format_instant(slot.due_at))}
    if sent := what_is_sent(slot):
        known["sent"] = MetadataValue.text(sent)
    if slot.run_url:
        known["link"] = MetadataValue.url(slot.run_url)
    if slot.lag is not None:
        known["lag (s)"] = MetadataValue.float(round(slot.lag.total_seconds(), 3))
    if slot.duration is not None:
        known["duration (s)"] = MetadataValue.float(slot.duration.total_seconds())
    if slot.attempt > 1:
        known["attempt"] = MetadataValue.int(slot.attempt)
    return known


def literal(text: str) -> str:
    """Descriptions are Markdown. In a code block, users' text stays text, but long lines do not wrap."""
    lines = (
        fill(line, _COLUMNS, subsequent_indent="  ", break_on_hyphens=False) for line in text.splitlines()
    )
    return "\n\n" + indent("\n".join(lines), "    ")
