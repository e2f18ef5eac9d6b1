"""Writing incidents' changes to the ledger, each with its alert, in one transaction."""

from collections.abc import Mapping
from datetime import datetime

from msgspec.structs import replace
from sqlalchemy import Connection

from fsc_orchestration.config import Config
from fsc_orchestration.health.blackouts import ACCESS, DISPATCH_SENSOR, GITHUB, PERMISSION, SEEN_WITHIN
from fsc_orchestration.health.evidence import settled_at
from fsc_orchestration.health.findings import Finding, name_of, run_line, subject_of
from fsc_orchestration.health.lifecycle import (
    Changes,
    lost_its_row,
    success_since,
    verdict_of,
    work_of_incident,
)
from fsc_orchestration.health.sinks import route_for, sinks_of, without_secrets
from fsc_orchestration.health.tallies import outcomes_since
from fsc_orchestration.health.verdicts import ScheduleHealth
from fsc_orchestration.ledger import incidents, outbox, slots
from fsc_orchestration.ledger.incidents import Incident
from fsc_orchestration.ledger.outbox import Alert, Event
from fsc_orchestration.ledger.records import State
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.text import count_of, shorten
from fsc_orchestration.times import format_duration, format_instant

_LONGEST_NOTE = 500


def record(
    db: Connection, changes: Changes, verdicts: Mapping[Key, ScheduleHealth], config: Config, now: datetime
) -> None:
    def tell(incident: Incident, event: Event, title: str, body: str) -> None:
        incidents.save(db, replace(incident, told_at=now))
        if sinks_of(config, incident.route):
            title, body = without_secrets(title, config), without_secrets(body, config)
            alert = Alert(
                route=incident.route,
                event=event,
                incident=incident.name,
                title=title,
                body=body,
                created_at=now,
            )
            outbox.add(db, alert)

    for incident in changes.dropped:
        incidents.forget(db, incident)
    for incident, finding in changes.reworded:
        # A schedule's incident keeps the kind that was told, which decides what is worth a new alert.
        kind = incident.kind if incident.workflow else finding.kind
        incidents.save(db, replace(_updated(incident, finding), kind=kind))
    for incident in changes.closed:
        event = Event.LAPSED if incident.kind == Event.NOTICE else Event.RECOVERED
        ending = _ending(db, incident, verdict_of(incident, verdicts), now)
        tell(replace(incident, closed_at=now), event, *ending)
    for finding in changes.opened:
        incident = _incident(finding, config, now)
        if finding.kind == Event.NOTICE:
            tell(incident, Event.NOTICE, incident.title, incident.detail)
        else:
            incidents.save(db, incident)
    for incident, finding in changes.told:
        incident = _updated(incident, finding)
        tell(incident, Event.OPENED, incident.title, incident.detail + _last_success(db, finding, now))
    for incident, finding in changes.reminded:
        incident = _updated(incident, finding)
        title = f"Still open after {format_duration(now - incident.began_at)}: {incident.title}"
        tell(incident, Event.REMINDER, title, incident.detail + _last_success(db, finding, now))


def _incident(finding: Finding, config: Config, now: datetime) -> Incident:
    return Incident(
        subject=finding.subject,
        kind=finding.kind,
        repo=finding.repo,
        workflow=finding.workflow,
        route=route_for(config, finding.repo, finding.owner),
        title=finding.title,
        detail=finding.detail,
        began_at=finding.since,
        opened_at=now,
    )


def redacted(finding: Finding, config: Config) -> Finding:
    return replace(
        finding, title=without_secrets(finding.title, config), detail=without_secrets(finding.detail, config)
    )


def _updated(incident: Incident, finding: Finding) -> Incident:
    """Take over the finding's text. The route stays, so that the same people hear of the recovery."""
    return replace(incident, kind=finding.kind, title=finding.title, detail=finding.detail)


def _last_success(db: Connection, finding: Finding, now: datetime) -> str:
    if not (finding.repo and finding.workflow):
        return ""
    key, good = Key(finding.repo, finding.workflow), [State.SUCCEEDED]
    if finding.work is None or finding.subject == subject_of(key):
        last = slots.newest_in(db, key, good)
    else:
        last = slots.newest_of_work(db, key, finding.work, 1, good)
    if not last:
        return "\nLast success: none on record"
    ended_at = settled_at(last[0])
    return f"\nLast success: {format_instant(ended_at)}, {format_duration(now - ended_at)} ago"


def _ending(
    db: Connection, incident: Incident, verdict: ScheduleHealth | None, now: datetime
) -> tuple[str, str]:
    lasted = (
        f"It began at {format_instant(incident.began_at)}, {format_duration(now - incident.began_at)} ago."
    )
    if not incident.workflow:
        return f"Resolved: {incident.title}", lasted + _slots_lost(db, incident)
    if verdict is None or not verdict.is_on:
        why = shorten(verdict.detail, _LONGEST_NOTE) if verdict else "Its row was removed."
        return f"Closed: {incident.title}", f"{why}\n{lasted}"
    if lost_its_row(incident, verdict):
        return f"Closed: {incident.title}", f"Its row was edited or removed.\n{lasted}"
    success, work = success_since(incident, verdict), work_of_incident(incident, verdict)
    link = f"\n{run_line(success)}" if success and success.run_url else ""
    if work is None and verdict.troubles:  # One of its rows has not recovered.
        return f"Resolved: {incident.title}", f"{lasted}{link}"
    return f"{name_of(verdict, work)} has recovered", f"Before: {incident.kind}. {lasted}{link}"


def _slots_lost(db: Connection, incident: Incident) -> str:
    if incident.subject not in {GITHUB, ACCESS, DISPATCH_SENSOR, PERMISSION}:
        return ""
    outcomes = outcomes_since(db, incident.began_at - SEEN_WITHIN)
    lost = sum(outcomes[state] for state in (State.REFUSED, State.TOO_LATE, State.SUPERSEDED))
    advice = "`fsc status` shows which schedules are behind, and `fsc run` starts one now."
    return f"\n{count_of(lost, 'slot')} did not run meanwhile. {advice}" if lost else ""
