"""What the first screen says: its headline, what is wrong, what is paused, and a line for each repo."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from msgspec import Struct

from fsc_orchestration.alerts.incidents import awaits_success
from fsc_orchestration.health.model import Condition, Finding
from fsc_orchestration.health.report import Report, ScheduleHealth
from fsc_orchestration.ledger.incidents import Incident
from fsc_orchestration.ledger.pauses import Pause, Pauses
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.text import count_of

_ALIKE_FROM = 3
# What sets apart dbt's errors when a warehouse is down: the node that met it, and the query's id.
_PARTICULARS = re.compile(r" in (?:model|seed|snapshot|test) [\w.]+(?: \(\S+\))?|[\da-f]{8}-[\da-f-]{27}")


class Headline(Struct, frozen=True):
    tone: str
    text: str


UNKNOWN = Headline("warn", "Health is unknown")


class Trouble(Struct, frozen=True):
    """One row's finding, or those of many rows that went wrong in the same way."""

    members: list[tuple[ScheduleHealth, Finding]]
    """In the order in which they went wrong."""


class Hold(Struct, frozen=True):
    pause: Pause
    keys: list[Key]


class RepoLine(Struct, frozen=True):
    name: str
    schedules: list[ScheduleHealth]
    unhealthy: int
    conditions: list[tuple[Condition, int]]
    """Of the healthy schedules."""
    next_due_at: datetime | None


def headline(state: Report, unhealthy_tables: int) -> Headline:
    """Green only if `fsc status` and `fsc models` would exit 0, and something has been seen to work."""
    if not state.scheduler_is_up:
        return Headline("bad", "The scheduler is not running")
    counts = {
        "schedule": sum(not each.healthy for each in state.schedules),
        "wider problem": len(state.problems),
    }
    if wrong := [count_of(count, noun) for noun, count in counts.items() if count]:
        verb = "needs" if sum(counts.values()) == 1 else "need"
        return Headline("bad", f"{' and '.join(wrong)} {verb} attention")
    if waiting := unconfirmed_recoveries(state):
        return Headline("warn", f"{count_of(len(waiting), 'incident')} still open")
    if unhealthy_tables:
        return Headline("warn", f"{count_of(unhealthy_tables, 'table')} failed or stale")
    if not any(each.is_on for each in state.schedules):
        return Headline("paused", "No schedule is switched on")
    if not any(each.condition is Condition.OK for each in state.schedules):
        return Headline("idle", "Waiting for the first results")
    return Headline("good", "All is well")


def unconfirmed_recoveries(state: Report) -> list[Incident]:
    """Return the open incidents that no finding shows, since a re-run hides a failure until it ends."""
    healthy = {each.key: each for each in state.schedules if each.healthy} if state.incidents else {}
    return [incident for incident in state.incidents if awaits_success(incident, healthy)]


def troubles(schedules: Iterable[ScheduleHealth]) -> list[Trouble]:
    """Fold a storm into its causes, so that it cannot hide the one failure that has another."""
    alike: dict[object, list[tuple[ScheduleHealth, Finding]]] = defaultdict(list)
    for verdict in schedules:
        for finding in verdict.findings:
            slot = finding.slot
            error = slot and slot.diagnosis and slot.diagnosis.error
            alike[finding.kind, _PARTICULARS.sub("", error) if error else slot and slot.reason].append(
                (verdict, finding)
            )
    found = []
    for members in alike.values():
        members.sort(key=lambda member: member[1].since)
        found += [Trouble(members)] if len(members) >= _ALIKE_FROM else [Trouble([each]) for each in members]
    return sorted(found, key=lambda trouble: -len(trouble.members))


def holds(known: Pauses, schedules: Collection[ScheduleHealth], now: datetime) -> list[Hold]:
    """Return each pause that holds some of these schedules, the widest first, and then those that will."""
    held, has_plans = defaultdict(list), bool(known.planned(now))
    for verdict in schedules:
        holding = [] if verdict.switch.is_on else known.holding(verdict.key, now)
        for pause in holding + (known.planned(now, verdict.key) if has_plans else []):
            held[pause.made.id].append(verdict.key)
    found = [Hold(known.by_id[number], keys) for number, keys in held.items()]
    return sorted(found, key=lambda hold: (max(hold.pause.made.begins_at, now), -len(hold.keys)))


def repo_lines(schedules: Sequence[ScheduleHealth]) -> list[RepoLine]:
    by_repo = defaultdict(list)
    for verdict in schedules:
        by_repo[verdict.key.repo].append(verdict)
    lines = []
    for name, own in by_repo.items():
        counts = Counter(verdict.condition for verdict in own if verdict.healthy)
        conditions = [(each, counts[each]) for each in reversed(Condition) if each in counts]
        upcoming = min(filter(None, (verdict.next_due_at for verdict in own)), default=None)
        lines.append(RepoLine(name, own, len(own) - counts.total(), conditions, upcoming))
    return sorted(lines, key=lambda line: (not line.unhealthy, line.name))
