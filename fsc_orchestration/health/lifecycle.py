"""An incident's life: opened, told, reminded of, closed. This decides, and `recording` acts."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec import Struct

from fsc_orchestration.health.conditions import RESULTS, Condition
from fsc_orchestration.health.evidence import settled_at
from fsc_orchestration.health.findings import Finding
from fsc_orchestration.health.verdicts import ScheduleHealth
from fsc_orchestration.ledger.incidents import Incident
from fsc_orchestration.ledger.outbox import Event
from fsc_orchestration.ledger.records import Slot, State
from fsc_orchestration.schedules.model import Key

# Two ticks. A failure is seen up to 10 s after it ends, and must be told within 30 s.
GATHER_FOR = timedelta(seconds=9)

Pair = tuple[Incident, Finding]


class Changes(Struct, frozen=True):
    opened: list[Finding] = []
    told: list[Pair] = []
    reminded: list[Pair] = []
    closed: list[Incident] = []
    dropped: list[Incident] = []
    """These passed before anybody was told."""

    def __bool__(self) -> bool:
        return bool(self.opened or self.told or self.reminded or self.closed or self.dropped)


def reconcile(
    known: Sequence[Incident],
    findings: Iterable[Finding],
    verdicts: Mapping[Key, ScheduleHealth],
    remind_every: timedelta,
    now: datetime,
) -> Changes:
    found = {finding.subject: finding for finding in findings}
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
        elif finding.is_news and finding.kind == Condition.FAILED != incident.kind:
            worsened.append((incident, finding))
        elif finding.is_news and incident.kind != Event.NOTICE:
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


def success_since(verdict: ScheduleHealth, start: datetime) -> Slot | None:
    return next((s for s in verdict.recent if s.state is State.SUCCEEDED and settled_at(s) >= start), None)


def _awaits_success(incident: Incident, verdicts: Mapping[Key, ScheduleHealth]) -> bool:
    """A failure vanishes from its slot as soon as somebody re-runs it, but that is no recovery yet."""
    verdict = verdict_of(incident, verdicts)
    if verdict is None or not verdict.is_on or incident.kind not in RESULTS:
        return False
    return success_since(verdict, incident.began_at) is None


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
    """When one is due, those that are halfway there join it. Many incidents then share one reminder."""
    silences = [now - (incident.told_at or now) for incident, _ in ongoing]
    if not every or not any(silence >= every for silence in silences):
        return []
    return [pair for pair, silence in zip(ongoing, silences, strict=True) if silence >= every / 2]
