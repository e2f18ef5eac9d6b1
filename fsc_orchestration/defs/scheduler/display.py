"""A slot as Dagster shows it: in words, tags and metadata."""

from textwrap import indent
from typing import Any

from dagster import MetadataValue

from fsc_orchestration.defs.resources import OURS
from fsc_orchestration.ledger.model import Slot
from fsc_orchestration.times import format_duration, format_instant

# The prefix keeps them out of the list of runs, where every tag takes a line.
WORKFLOW_TAG, DUE_TAG = ".dagster/fsc_workflow", ".dagster/fsc_due_at"
JOB_TAGS = {
    OURS: "workflow",
    # In a team's own instance, a retry would dispatch again, and a time limit would cancel the run.
    "dagster/max_retries": "0",
    "dagster/max_runtime": "0",
}


def summary(slot: Slot) -> str:
    sent = f"Dispatched {format_duration(slot.lag)} after it was due." if slot.lag is not None else ""
    state = slot.state.replace("_", " ").capitalize()
    return " ".join(filter(None, [f"{state}.", slot.reason, sent, slot.run_url]))


def failure(slot: Slot) -> str:
    found = slot.diagnosis
    where = f"Job {found.job}, step {found.step}." if found and found.job and found.step else None
    return "\n".join(filter(None, [slot.reason, where, found.error if found else None, slot.run_url]))


def run_tags(slot: Slot) -> dict[str, str]:
    known = {
        WORKFLOW_TAG: str(slot.key),
        DUE_TAG: slot.due_at.isoformat(),
        "fsc/link": slot.run_url,
        "fsc/lag": format_duration(slot.lag) if slot.lag is not None else None,
    }
    return JOB_TAGS | {name: value for name, value in known.items() if value}


def metadata(slot: Slot) -> dict[str, MetadataValue[Any]]:
    known: dict[str, MetadataValue[Any]] = {"due at": MetadataValue.text(format_instant(slot.due_at))}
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
    """Descriptions are Markdown. In a code block, users' text stays text."""
    return "\n\n" + indent(text, "    ")
