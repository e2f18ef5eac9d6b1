"""Opening, reminding of and closing incidents, each with its alert."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection

from fsc_orchestration.alerts.messages import name_of, run_line, subject_of
from fsc_orchestration.alerts.sinks import route_for, sinks_of, without_secrets
from fsc_orchestration.config import Config
from fsc_orchestration.health.model import (
    ACCESS,
    DISPATCH_SENSOR,
    GITHUB,
    PERMISSION,
    RESULTS,
    SEEN_WITHIN,
    Condition,
    Finding,
)
from fsc_orchestration.health.recent_slots import settled_at, works_of
from fsc_orchestration.health.schedule_checks import ScheduleHealth
from fsc_orchestration.ledger import incidents, outbox, slots
from fsc_orchestration.ledger.incidents import Incident
from fsc_orchestration.ledger.model import Slot, State
from fsc_orchestration.ledger.outbox import Alert, Event
from fsc_orchestration.ledger.slots import outcomes_since
from fsc_orchestration.links import board_path
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.text import count_of, shorten
from fsc_orchestration.times import format_duration, format_instant

GATHER_FOR = timedelta(seconds=9)
# After one failed run every repo is polled at once, so others show soon. The rest are seen tick by tick.
_QUIET_AFTER_A_FAILURE, _QUIET = timedelta(seconds=1.5), timedelta(seconds=4)
_SPREADS_WITHIN = timedelta(seconds=8)

_WORTH_A_NEW_ALERT = (Condition.FAILED, Condition.FLAPPING)

Pair = tuple[Incident, Finding]

_LONGEST_NOTE = 500


class Changes(Struct, frozen=True):
    opened: list[Finding] = []
    notified: list[Pair] = []
    reminded: list[Pair] = []
    reworded: list[Pair] = []
    """The stored text is out of date. It is replaced, and nobody is alerted."""
    closed: list[Incident] = []
    dropped: list[Incident] = []
    """These cleared up before their first alert, and are deleted."""

    def __bool__(self) -> bool:
        return bool(
            self.opened or self.notified or self.reminded or self.reworded or self.closed or self.dropped
        )


def reconcile(
    known: Sequence[Incident],
    findings: Iterable[Finding],
    verdicts: Mapping[Key, ScheduleHealth],
    remind_every: timedelta,
    now: datetime,
) -> Changes:
    found = {finding.subject: finding for finding in findings}
    found = _carried_over(found, known, verdicts)
    changes = Changes()
    unnotified, worsened, ongoing = [], [], []
    for incident in known:
        finding = found.pop(incident.subject, None)
        if incident.notified_at is None:
            if finding is None or not finding.should_alert:
                changes.dropped.append(incident)
            elif now - incident.opened_at >= finding.patience:
                unnotified.append((incident, finding))
        elif finding is None:
            if not awaits_success(incident, verdicts):
                changes.closed.append(incident)
        elif finding.should_alert and finding.kind in _WORTH_A_NEW_ALERT and finding.kind != incident.kind:
            worsened.append((incident, finding))
        elif finding.should_alert:
            if (incident.title, incident.detail) != (finding.title, finding.detail):
                changes.reworded.append((incident, finding))
            if incident.kind != Event.NOTICE:
                ongoing.append((incident, finding))
    changes.opened.extend(finding for _, finding in sorted(found.items()) if finding.should_alert)
    changes.notified.extend(_gathered(unnotified, now, more_are_coming=bool(changes.opened)))
    changes.notified.extend(
        (incident, finding)
        for incident, finding in worsened
        if not finding.undiagnosed_since or now - finding.undiagnosed_since >= 2 * GATHER_FOR
    )
    changes.reminded.extend(_due_a_reminder(ongoing, remind_every, now))
    return changes


def verdict_of(incident: Incident, verdicts: Mapping[Key, ScheduleHealth]) -> ScheduleHealth | None:
    return verdicts.get(Key(incident.repo or "", incident.workflow or ""))


def work_of_incident(incident: Incident, verdict: ScheduleHealth) -> str | None:
    """Give the work of the row that an incident is about, if it is about one that is still there."""
    works = works_of(verdict.entry.schedule)
    return next((work for work in works if incident.subject == subject_of(verdict.key, work)), None)


def lost_its_row(incident: Incident, verdict: ScheduleHealth) -> bool:
    return incident.subject != subject_of(verdict.key) and work_of_incident(incident, verdict) is None


def success_since(incident: Incident, verdict: ScheduleHealth) -> Slot | None:
    """Give the newest success of the incident's row, or workflow, since the incident began."""
    work = work_of_incident(incident, verdict)
    successes = (s for s in verdict.recent if s.state is State.SUCCEEDED and work in {None, s.work})
    return next((slot for slot in successes if settled_at(slot) >= incident.began_at), None)


def _carried_over(
    found: dict[str, Finding], known: Sequence[Incident], verdicts: Mapping[Key, ScheduleHealth]
) -> dict[str, Finding]:
    """Keep a row's open incident when adding or removing another row has changed its subject."""
    found, taken = dict(found), {incident.subject for incident in known}
    for incident in known:
        if incident.subject in found or not (verdict := verdict_of(incident, verdicts)):
            continue
        key, work = verdict.key, work_of_incident(incident, verdict)
        if incident.subject == subject_of(key):
            subjects = [subject_of(key, each) for each in works_of(verdict.entry.schedule)]
        else:
            subjects = [subject_of(key)] if work is not None else []
        free = (found[each] for each in subjects if each in found and each not in taken)
        heirs = [finding for finding in free if work in {None, finding.work}]
        if heir := max(heirs, key=lambda finding: finding.should_alert, default=None):
            found[incident.subject] = found.pop(heir.subject)
    return found


def awaits_success(incident: Incident, verdicts: Mapping[Key, ScheduleHealth]) -> bool:
    """Whether to keep an incident open without a finding: a re-run clears the failure before it ends."""
    verdict = verdict_of(incident, verdicts)
    if verdict is None or not verdict.is_on or incident.kind not in RESULTS:
        return False
    return not lost_its_row(incident, verdict) and success_since(incident, verdict) is None


def _gathered(unnotified: Sequence[Pair], now: datetime, *, more_are_coming: bool) -> Sequence[Pair]:
    """Hold new incidents for a moment, so that those which arrive together, diagnosed, make one digest."""
    if all(now - incident.opened_at < GATHER_FOR for incident, _ in unnotified) and (
        more_are_coming or any(_may_have_company(each, len(unnotified), now) for each in unnotified)
    ):
        return []
    return [
        (i, finding)
        for i, finding in unnotified
        if not finding.undiagnosed_since or now - i.opened_at >= GATHER_FOR
    ]


def _may_have_company(pair: Pair, count: int, now: datetime) -> bool:
    incident, finding = pair
    if finding.kind != Condition.FAILED:
        return now - incident.opened_at < _QUIET or bool(finding.undiagnosed_since)
    # Two at once hint at one cause, which other runs may take some seconds to meet.
    is_spreading = count > 1 and now - incident.began_at < _SPREADS_WITHIN
    return (
        is_spreading or now - incident.opened_at < _QUIET_AFTER_A_FAILURE or bool(finding.undiagnosed_since)
    )


def _due_a_reminder(ongoing: Sequence[Pair], every: timedelta, now: datetime) -> Sequence[Pair]:
    """Pick the incidents to remind of. Those that are half due join in, so that one digest serves."""
    silences = [now - (incident.notified_at or now) for incident, _ in ongoing]
    if not every or not any(silence >= every for silence in silences):
        return []
    return [pair for pair, silence in zip(ongoing, silences, strict=True) if silence >= every / 2]


def record(
    db: Connection, changes: Changes, verdicts: Mapping[Key, ScheduleHealth], config: Config, now: datetime
) -> None:
    def notify(incident: Incident, event: Event, title: str, body: str) -> None:
        incidents.save(db, replace(incident, notified_at=now))
        if sinks_of(config, incident.route):
            if config.ui.url:
                page = board_path(incident.repo, incident.workflow) if incident.workflow else board_path()
                body += f"\nBoard: {config.ui.url}{page}"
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
        notify(replace(incident, closed_at=now), event, *ending)
    for finding in changes.opened:
        incident = _incident(finding, config, now)
        if finding.kind == Event.NOTICE:
            notify(incident, Event.NOTICE, incident.title, incident.detail)
        else:
            incidents.save(db, incident)
    for incident, finding in changes.notified:
        incident = _updated(incident, finding)
        notify(incident, Event.OPENED, incident.title, incident.detail + _last_success(db, finding, now))
    for incident, finding in changes.reminded:
        incident = _updated(incident, finding)
        title = f"Still open after {format_duration(now - incident.began_at)}: {incident.title}"
        notify(incident, Event.REMINDER, title, incident.detail + _last_success(db, finding, now))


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
    if work is None and verdict.findings:  # One of its rows has not recovered.
        return f"Resolved: {incident.title}", f"{lasted}{link}"
    return f"{name_of(verdict, work)} has recovered", f"Before: {incident.kind}. {lasted}{link}"


def _slots_lost(db: Connection, incident: Incident) -> str:
    if incident.subject not in {GITHUB, ACCESS, DISPATCH_SENSOR, PERMISSION}:
        return ""
    outcomes = outcomes_since(db, incident.began_at - SEEN_WITHIN)
    lost = sum(outcomes[state] for state in (State.REFUSED, State.TOO_LATE, State.SUPERSEDED))
    advice = "`fsc status` shows which schedules are behind, and `fsc run` starts one now."
    return f"\n{count_of(lost, 'slot')} did not run meanwhile. {advice}" if lost else ""
