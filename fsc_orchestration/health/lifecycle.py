"""Deciding, from today's findings, which incidents to open, alert on, remind of and close."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec import Struct

from fsc_orchestration.health.conditions import RESULTS, Condition
from fsc_orchestration.health.evidence import settled_at, works_of
from fsc_orchestration.health.findings import Finding, subject_of
from fsc_orchestration.health.verdicts import ScheduleHealth
from fsc_orchestration.ledger.incidents import Incident
from fsc_orchestration.ledger.outbox import Event
from fsc_orchestration.ledger.records import Slot, State
from fsc_orchestration.schedules.model import Key

# Two ticks. A failure is seen up to 10 s after it ends, and must be told within 30 s.
GATHER_FOR = timedelta(seconds=9)

_WORTH_A_NEW_ALERT = (Condition.FAILED, Condition.FLAPPING)

Pair = tuple[Incident, Finding]


class Changes(Struct, frozen=True):
    opened: list[Finding] = []
    told: list[Pair] = []
    reminded: list[Pair] = []
    reworded: list[Pair] = []
    """The stored text is out of date. It is replaced, and nobody is alerted."""
    closed: list[Incident] = []
    dropped: list[Incident] = []
    """These cleared up before their first alert, and are deleted."""

    def __bool__(self) -> bool:
        return bool(self.opened or self.told or self.reminded or self.reworded or self.closed or self.dropped)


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
    untold, worsened, ongoing = [], [], []
    for incident in known:
        finding = found.pop(incident.subject, None)
        if incident.told_at is None:
            if finding is None or not finding.is_news:
                changes.dropped.append(incident)
            elif now - incident.opened_at >= finding.patience:
                untold.append((incident, finding))
        elif finding is None:
            if not _awaits_success(incident, verdicts):
                changes.closed.append(incident)
        elif finding.is_news and finding.kind in _WORTH_A_NEW_ALERT and finding.kind != incident.kind:
            worsened.append((incident, finding))
        elif finding.is_news:
            if (incident.title, incident.detail) != (finding.title, finding.detail):
                changes.reworded.append((incident, finding))
            if incident.kind != Event.NOTICE:
                ongoing.append((incident, finding))
    changes.opened.extend(finding for _, finding in sorted(found.items()) if finding.is_news)
    changes.told.extend(_gathered(untold, now, more_are_coming=bool(changes.opened)))
    changes.told.extend(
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
        if heir := max(heirs, key=lambda finding: finding.is_news, default=None):
            found[incident.subject] = found.pop(heir.subject)
    return found


def _awaits_success(incident: Incident, verdicts: Mapping[Key, ScheduleHealth]) -> bool:
    """Whether to keep an incident open without a finding: a re-run clears the failure before it ends."""
    verdict = verdict_of(incident, verdicts)
    if verdict is None or not verdict.is_on or incident.kind not in RESULTS:
        return False
    return not lost_its_row(incident, verdict) and success_since(incident, verdict) is None


def _gathered(untold: Sequence[Pair], now: datetime, *, more_are_coming: bool) -> Sequence[Pair]:
    """Hold new incidents for a moment, so that those which arrive together, diagnosed, make one digest."""
    if not more_are_coming and not any(finding.undiagnosed_since for _, finding in untold):
        return untold
    if all(now - incident.opened_at < GATHER_FOR for incident, _ in untold):
        return []
    return [
        (i, finding)
        for i, finding in untold
        if not finding.undiagnosed_since or now - i.opened_at >= GATHER_FOR
    ]


def _due_a_reminder(ongoing: Sequence[Pair], every: timedelta, now: datetime) -> Sequence[Pair]:
    """Pick the incidents to remind of. Those that are half due join in, so that one digest serves."""
    silences = [now - (incident.told_at or now) for incident, _ in ongoing]
    if not every or not any(silence >= every for silence in silences):
        return []
    return [pair for pair, silence in zip(ongoing, silences, strict=True) if silence >= every / 2]
