"""The wording of alerts and digests."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from fsc_orchestration.config import Config, Policy
from fsc_orchestration.health.model import SYMPTOMS, Condition, Finding, diagnosis_lines
from fsc_orchestration.health.recent_slots import STRIP, settled_at
from fsc_orchestration.health.schedule_checks import ScheduleHealth
from fsc_orchestration.ledger.model import Slot
from fsc_orchestration.ledger.outbox import Alert, Event
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.text import listed, shorten
from fsc_orchestration.times import format_instant

_LONGEST_ERROR = 500

HEADLINES: dict[str, str] = {
    Condition.DISABLED_ON_GITHUB: "is disabled on GitHub",
    Condition.FAILED: "failed",
    Condition.CANCELLED: "was cancelled",
    Condition.REFUSED: "was refused by GitHub",
    Condition.MISSED: "missed a slot",
    Condition.LOST: "has a run that cannot be found",
    Condition.FLAPPING: "is flapping",
    Condition.OVERDUE: "is past its timeout",
    Condition.STUCK: "is stuck in the queue",
    Condition.HELD_UP: "cannot be dispatched",
    Condition.UPSTREAM_MISSING: "is still waiting for a workflow that it runs after",
    Condition.SKIPPED: "keeps being skipped",
}

# As much as anybody reads in a chat, even where the service would take more.
LONGEST_DIGEST = 1_700
_SHORTEST_LINE = 40
_LINK_LINE = re.compile(r"^[\w ./-]{1,200}: https?://\S+$", re.MULTILINE)
_HEADINGS = {
    Event.OPENED: "{} new incidents",
    Event.REMINDER: "{} incidents are still open",
    Event.RECOVERED: "{} incidents have ended",
    Event.NOTICE: "{} notices",
    Event.LAPSED: "{} notices have lapsed",
}


def schedule_findings(
    verdicts: Iterable[ScheduleHealth], config: Config, *, is_blind: Callable[[str], bool]
) -> Iterator[Finding]:
    """Give a finding for each unhealthy row. `is_blind` says if our view of a repo's runs may be stale."""
    muted = {repo.name for repo in config.repos if repo.mute_failures}
    for verdict in verdicts:
        by_subject = defaultdict(list)
        for finding in verdict.findings:
            work = finding.work if verdict.row_name(finding.work) else None
            by_subject[subject_of(verdict.key, work)].append(finding)
        key, policy = verdict.key, verdict.entry.schedule.policy
        for subject, findings in by_subject.items():
            news = [
                t
                for t in findings
                if _should_alert(t, policy, muted=key.repo in muted, blind=is_blind(key.repo))
            ]
            finding = (news or findings)[0]
            failed = finding.slot if finding.kind in {Condition.FAILED, Condition.FLAPPING} else None
            yield replace(
                finding,
                subject=subject,
                slot=None,  # It is in the text now, and the monitor hashes findings.
                title=f"{name_of(verdict, finding.work)} {HEADLINES[finding.kind]}",
                detail=_describe(verdict, finding) if news else "",
                repo=key.repo,
                workflow=key.workflow,
                owner=policy.owner,
                should_alert=bool(news),
                undiagnosed_since=settled_at(failed) if failed and failed.diagnosis is None else None,
            )


def subject_of(key: Key, work: str | None = None) -> str:
    """Give the subject of a workflow's incident or, where its rows differ, of one row's."""
    return f"schedule {key}" if work is None else f"schedule {key} row {work}"


def name_of(verdict: ScheduleHealth, work: str | None) -> str:
    row = verdict.row_name(work)
    return f"{verdict.key} ({row})" if row else str(verdict.key)


def run_line(slot: Slot) -> str:
    return f"{'Dagster run' if slot.is_native else 'Run'}: {slot.run_url}"


def _should_alert(finding: Finding, policy: Policy, *, muted: bool, blind: bool) -> bool:
    if not finding.should_alert or (blind and finding.kind in SYMPTOMS):
        return False
    if finding.slot and finding.kind in {Condition.FAILED, Condition.CANCELLED, Condition.FLAPPING}:
        # A workflow cannot report a run that never started, was cut short, or that Dagster made.
        started = not (finding.slot.diagnosis and finding.slot.diagnosis.never_started)
        reports_itself = finding.slot.conclusion == "failure" and started and not finding.slot.is_native
        return finding.failures >= policy.alert_after and not (muted and reports_itself)
    return True


def _describe(verdict: ScheduleHealth, finding: Finding) -> str:
    lines = [shorten(finding.detail, _LONGEST_ERROR)]
    if finding.failures > 1 and finding.kind != Condition.FLAPPING:
        at_least = "at least " if finding.failures >= STRIP - 1 else ""
        lines.append(f"That is {at_least}{finding.failures} in a row.")
    if row := verdict.row_name(finding.work):
        same = (each for each in verdict.entry.schedule.triggers if each.work == finding.work)
        lines.append(
            f"Row: {listed([each.cron or f'after {each.after_text}' for each in same], ' and ')}, {row}"
        )
    if slot := finding.slot:
        lines += [run_line(slot)] if slot.run_url else []
        lines.append(f"Due: {format_instant(slot.due_at)}")
        lines += diagnosis_lines(slot.diagnosis) if slot.diagnosis else []
    return "\n".join(lines)


class Message(Struct, frozen=True):
    event: Event
    title: str
    body: str
    incident: str
    digest_of: Sequence[Alert] = ()

    @property
    def is_an_end(self) -> bool:
        return self.event in {Event.RECOVERED, Event.LAPSED}

    def body_within(self, room: int) -> str:
        """Give the body in about `room` characters. Its link stays, however little room there is."""
        return _digest_body(self.digest_of, room) if self.digest_of else _trimmed(self.body, room)


def batches(waiting: Sequence[Alert]) -> Iterator[list[Alert]]:
    """Group alerts of one kind. Those of one subject keep their order, so the last word on it is true."""
    while waiting:
        event, blocked = waiting[0].event, set()
        batch, rest = [], []
        for alert in waiting:
            if alert.event is event and alert.subject not in blocked:
                batch.append(alert)
            else:
                blocked.add(alert.subject)
                rest.append(alert)
        yield batch
        waiting = rest


def message_for(batch: Sequence[Alert]) -> Message:
    """Give a lone incident's newest alert as it is, and those of several incidents as a digest."""
    latest = list({alert.incident: alert for alert in batch}.values())
    first = latest[0]
    if len(latest) == 1:
        return Message(first.event, first.title, first.body, first.incident)
    title = _HEADINGS[first.event].format(len(latest))
    return Message(first.event, title, _digest_body(latest, LONGEST_DIGEST), first.incident, latest)


def fallbacks(refused: Message) -> list[Message]:
    """Give what to send in place of a refused message. The last holds no text but ours and the link."""
    body = f"{_link_in(refused.body)}\nThis service refused the full alert. `fsc status` shows what is wrong."
    brief = replace(refused, body=body.strip())
    return [brief, replace(brief, title="An alert from fsc-orchestration was refused")]


def cut(line: str, width: int) -> str:
    return line if len(line) <= width else f"{line[: width - 1].rstrip()}…"


def _trimmed(body: str, room: int) -> str:
    """Cut the longest lines first. When all are short and it is still too long, drop the last ones."""
    if len(body) <= room:
        return body
    lines, link = body.split("\n"), _link_in(body)
    room -= len(link)
    lengths = [len(line) for line in lines if line != link or not link]
    widths = range(_SHORTEST_LINE + 1, room)
    width = _SHORTEST_LINE + bisect_right(widths, room, key=lambda w: sum(min(n, w) + 1 for n in lengths))
    kept = []
    for line in lines:
        if link and line == link:
            kept.append(line)
        elif (room := room - min(len(line), width) - 1) >= 0:
            kept.append(cut(line, width))
    return "\n".join(kept)


def _digest_body(alerts: Sequence[Alert], room: int) -> str:
    """Name every alert. What room is left goes to links, and then to details, from the top."""
    parts = [alert.title for alert in alerts]
    spare = room - len("\n\n".join(parts))
    if spare <= len(_link_in(alerts[0].body)):
        return _crowded_digest_body(alerts, room)
    for details in (_link_in, str):
        for position, alert in enumerate(alerts):
            fuller = f"{alert.title}\n{details(alert.body)}".strip()
            if (growth := len(fuller) - len(parts[position])) <= spare:
                parts[position], spare = fuller, spare - growth
    return "\n\n".join(parts)


def _crowded_digest_body(alerts: Sequence[Alert], room: int) -> str:
    """So many failing at once likely have one cause, which the first will show."""
    first, *others = alerts
    lines = [first.title, _trimmed(first.body, room // 2), ""]
    spare = room * 3 // 4 - len("\n".join(lines))
    named = [alert.title for alert in others[:-1] if (spare := spare - len(alert.title) - 1) >= 0]
    return "\n".join([*lines, *named, f"and {len(others) - len(named)} more. `fsc status` lists them all."])


def _link_in(body: str) -> str:
    return found[0] if (found := _LINK_LINE.search(body)) else ""
