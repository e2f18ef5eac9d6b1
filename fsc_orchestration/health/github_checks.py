"""Problems with GitHub that many schedules feel at once: outages, limits, the pace, access and billing.

Each cause is one finding. Where it strikes one owner's repos, its subject says so, and it then excuses
nothing in another owner's. A repo with a token of its own counts as an owner here.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from fsc_orchestration.config import GitHubSettings, Overlap
from fsc_orchestration.github.rate_limit import (
    DEFAULT_CREDENTIAL,
    RESERVE,
    ApiStatus,
    Denial,
    owner_scope,
)
from fsc_orchestration.github.refusals import blocks_owner
from fsc_orchestration.health.model import (
    ACCESS,
    BILLING,
    GITHUB,
    PERMISSION,
    Condition,
    Finding,
    Outages,
    scoped,
)
from fsc_orchestration.health.recent_slots import settled_at
from fsc_orchestration.health.schedule_checks import ScheduleHealth, github_resisted
from fsc_orchestration.ledger.model import Reason, Slot, State
from fsc_orchestration.schedules.model import Problem
from fsc_orchestration.text import count_of, listed
from fsc_orchestration.times import LONG_AGO, format_instant

OUTAGE_AFTER = timedelta(minutes=2)
# With no run to follow we ask every five minutes, so one bad answer is not corrected any sooner.
IDLE_OUTAGE_AFTER = timedelta(minutes=11)
_LONG_LIMIT = timedelta(minutes=5)
_HELD_TOGETHER = 3
_OVERLOAD_OVER_AFTER = timedelta(minutes=15)
_OVERLOAD = "overload"
# One credential must have worked for this long while another failed, before the fault is the other's alone.
_TELLS_APART = timedelta(minutes=1)


class GitHubChecks:
    def __init__(
        self,
        verdicts: Collection[ScheduleHealth],
        settings: GitHubSettings,
        statuses: Mapping[str, ApiStatus],
        denials: Mapping[str, Denial],
        unread: Sequence[Problem],
        outages: Outages,
        now: datetime,
    ) -> None:
        """`unread` are the CSVs that could not be fetched."""
        self._settings, self._blackouts, self._now = settings, outages, now
        self._is_one_owner = len({self._owner(verdict.key.repo) for verdict in verdicts}) <= 1
        # GitHub is asked nothing about a schedule that is off, so what we last heard of it says nothing.
        self._on = [verdict for verdict in verdicts if verdict.is_on]
        self._by_owner: dict[str, list[ScheduleHealth]] = defaultdict(list)
        for verdict in self._on:
            self._by_owner[self._owner(verdict.key.repo)].append(verdict)
        self._statuses = {
            name: status
            for name, status in statuses.items()
            if self._owners_served_by(name) and not _is_out_of_use(status, statuses.values())
        }
        shut_out = {
            each.repo: Denial(now, f"{each.what} {each.fix}") for each in unread if blocks_owner(each.what)
        }
        repos = {verdict.key.repo for verdict in self._on}
        self._denials = {repo: denial for repo, denial in {**shut_out, **denials}.items() if repo in repos}
        self._api_findings = self._check_api()

    def findings(self) -> Iterator[Finding]:
        yield from self._api_findings.values()
        for owner, verdicts in self._by_owner.items():
            denials = {repo: each for repo, each in self._denials.items() if self._owner(repo) == owner}
            found = (
                _access_finding(denials),
                _permission_finding(verdicts, denials, self._now),
                _billing_finding(verdicts, self._blackouts.of(owner)),
            )
            yield from (self._of_owner(finding, owner) for finding in found if finding)
        if overload := self._overload():
            yield overload

    def is_out(self, repo: str) -> bool:
        """Whether GitHub is failing us for this repo, so that what we know of it may be out of date."""
        owner = self._owner(repo)
        is_failing = any(self._statuses.get(n, ApiStatus()).failing_since for n in self._credentials(repo))
        has_finding = GITHUB in self._api_findings or scoped(GITHUB, owner) in self._api_findings
        return is_failing or has_finding or repo in self._denials

    def _check_api(self) -> dict[str, Finding]:
        """Bad credentials, an outage and a spent budget share a subject: one often turns into another."""
        found: dict[str, Finding] = {}
        # Credentials that are missing or malformed never reach GitHub, and show only in the slots.
        refusals = _standing_refusals(self._on, 401, by_repo=False)
        heard_at = max((status.heard_at for status in self._statuses.values()), default=LONG_AGO)
        if refusals and refusals[0].active_since > heard_at:
            found[GITHUB] = _rejected(refusals[0].reason, refusals[-1].due_at)
        for name, status in sorted(self._statuses.items(), key=lambda item: item[0] != DEFAULT_CREDENTIAL):
            for each in self._credential_findings(name, status):
                found.setdefault(each.subject, each)
        if GITHUB not in found and (finding := self._failing_dispatches(found.keys())):
            found[finding.subject] = finding
        return found

    def _credential_findings(self, name: str, status: ApiStatus) -> list[Finding]:
        owners, tokens = self._owners_served_by(name), self._settings.tokens.values()
        served = [verdict for owner in owners for verdict in self._by_owner[owner]]
        is_own = name != DEFAULT_CREDENTIAL or len(served) < len(self._on)
        secret = name if name in tokens else "GITHUB_TOKEN, or the App's key"
        if finding := _failure_finding(status, secret, served, self._now):
            # An App's installations fall with its one key, and an outage strikes all. Tokens fall alone.
            others_work = any(_worked_during(other, status) for other in self._statuses.values())
            is_own = is_own and (others_work or (status.rejected and bool(tokens)))
        elif not (finding := _limit_finding(status, self._now)):
            return []
        return [self._of_owner(finding, owner) for owner in owners] if is_own else [finding]

    def _failing_dispatches(self, explained: Collection[str]) -> Finding | None:
        """An outage of dispatches alone does not show in the API status, since reads keep succeeding."""
        held = [
            (finding.since, finding.slot)
            for owner, verdicts in self._by_owner.items()
            if scoped(GITHUB, owner) not in explained
            for finding in (finding for verdict in verdicts for finding in verdict.findings)
            if finding.kind == Condition.HELD_UP and finding.slot and github_resisted(finding.slot)
        ]
        if len(held) < _HELD_TOGETHER:
            return None
        since, owners = min(since for since, _ in held), {self._owner(slot.repo) for _, slot in held}
        why = f"Dispatches of {count_of(len(held), 'schedule')} keep failing. {held[0][1].reason}"
        others = (s for each in self._on if self._owner(each.key.repo) not in owners for s in each.recent)
        if len(owners) == 1 and any(slot.run_id and slot.due_at > since for slot in others):
            return self._of_owner(_outage(why, since), owners.pop())
        return _outage(why, since)

    def _overload(self) -> Finding | None:
        """Workflows take turns, so each of them looks healthy while most of its slots never run."""
        dropped = [
            slot
            for verdict in self._on
            for slot in verdict.recent
            if slot.state is State.SUPERSEDED and self._now - slot.due_at < _OVERLOAD_OVER_AFTER
            if _only_lacked_a_turn(slot, verdict) and not self._was_out(slot)
        ]
        keys = sorted({str(slot.key) for slot in dropped})
        if len(keys) < _HELD_TOGETHER:
            return None
        return Finding(
            subject=_OVERLOAD,
            kind=_OVERLOAD,
            since=min(slot.due_at for slot in dropped),
            title="More slots are due than the pace allows",
            detail=f"{count_of(len(keys), 'schedule')} take turns, and the slots in between do not run."
            " Schedule them less often, or raise dispatches_per_minute or max_in_flight under [github]."
            f"\nSchedules: {listed(keys)}",
        )

    def _was_out(self, slot: Slot) -> bool:
        """Whether an outage or a rate limit explains the slot's wait."""
        statuses = (self._statuses.get(name) for name in self._credentials(slot.repo))
        was_limited = any(status and slot.due_at < status.serial_until for status in statuses)
        return was_limited or self.is_out(slot.repo) or self._blackouts.of(slot.repo).cover(slot.due_at)

    def _owner(self, repo: str) -> str:
        return repo.lower() if repo.lower() in self._settings.tokens else owner_scope(repo)

    def _credentials(self, repo: str) -> tuple[str, ...]:
        own = self._settings.token_variable(repo)
        return (own,) if own else (DEFAULT_CREDENTIAL, owner_scope(repo))

    def _owners_served_by(self, credential: str) -> list[str]:
        return [owner for owner in self._by_owner if credential in self._credentials(owner)]

    def _of_owner(self, finding: Finding, owner: str) -> Finding:
        if self._is_one_owner:
            return finding
        title = f"{finding.title} for {owner.removesuffix('/*')}"
        return replace(finding, subject=scoped(finding.subject, owner), title=title)


def _only_lacked_a_turn(slot: Slot, verdict: ScheduleHealth) -> bool:
    """It was never tried, and no run of its workflow stood in its way."""
    if slot.first_sent_at or slot.missed or slot.is_cancel_requested:
        return False
    earlier = (other for other in verdict.recent if other.first_sent_at and other.due_at <= slot.due_at)
    is_behind_another = any(
        other.is_open or other.unclear_replies or (other.ended_at and other.ended_at > slot.due_at)
        for other in earlier
    )
    return verdict.entry.schedule.policy.overlap is Overlap.ALLOW or not is_behind_another


def _is_out_of_use(status: ApiStatus, others: Collection[ApiStatus]) -> bool:
    """A failure that is not being repeated, while other credentials go on being used, is history."""
    newest = max(other.heard_at for other in others if other.working_since or other is status)
    return status.failing_since is not None and newest - status.heard_at > IDLE_OUTAGE_AFTER


def _worked_during(other: ApiStatus, failing: ApiStatus) -> bool:
    if not (other.working_since and failing.failing_since):
        return False
    start, end = max(other.working_since, failing.failing_since), min(other.heard_at, failing.heard_at)
    return end - start >= _TELLS_APART


def _failure_finding(
    status: ApiStatus, secret: str, verdicts: Sequence[ScheduleHealth], now: datetime
) -> Finding | None:
    if not (since := status.failing_since):
        return None
    if status.rejected:
        return _rejected(f"{status.failure} Replace {secret}.", since)
    open_slots = (slot for verdict in verdicts for slot in verdict.recent if slot.is_open)
    is_felt = now - since >= OUTAGE_AFTER and any(now - slot.ready_at >= OUTAGE_AFTER for slot in open_slots)
    return _outage(status.failure or "", since) if is_felt or now - since >= IDLE_OUTAGE_AFTER else None


def _limit_finding(status: ApiStatus, now: datetime) -> Finding | None:
    is_blocked = now < status.blocked_until
    until = status.blocked_until if is_blocked else status.resets_at
    if not (is_blocked or status.share_left(now) < RESERVE) or until - status.heard_at <= _LONG_LIMIT:
        return None
    detail = f"Until {format_instant(until)} runs are not followed, and slots may have to wait."
    title = "GitHub's rate limit is used up"
    return Finding(subject=GITHUB, kind="rate limit", since=now, title=title, detail=detail)


def _rejected(why: str, since: datetime) -> Finding:
    title, detail = "GitHub does not accept our credentials", f"{why}\nNo workflow starts until then."
    return Finding(subject=GITHUB, kind="credentials", since=since, title=title, detail=detail)


def _outage(why: str, since: datetime) -> Finding:
    detail = f"{why}\nSince {format_instant(since)}. Slots wait, and are sent when it is back."
    return Finding(subject=GITHUB, kind="outage", since=since, title="GitHub is not answering", detail=detail)


def _access_finding(denials: Mapping[str, Denial]) -> Finding | None:
    """Single sign-on, or an IP allow list."""
    blocked = [denial for denial in denials.values() if blocks_owner(denial.message)]
    if not blocked:
        return None
    return Finding(
        subject=ACCESS,
        kind="access",
        since=min(denial.since for denial in blocked),
        title="GitHub denies us access",
        detail=f"{blocked[0].message}\nUntil then no workflow starts, and open runs cannot be followed.",
    )


def _permission_finding(
    verdicts: Sequence[ScheduleHealth], denials: Mapping[str, Denial], now: datetime
) -> Finding | None:
    refused = [s for s in _standing_refusals(verdicts, 403, by_repo=True) if s.reason_code is Reason.REFUSED]
    unreadable = {
        repo: denial
        for repo, denial in denials.items()
        if not blocks_owner(denial.message) and now - denial.since >= IDLE_OUTAGE_AFTER
    }
    if refused:
        what, why, since = "start workflows", refused[0].reason, refused[-1].due_at
    elif unreadable:
        first = min(unreadable.values(), key=lambda denial: denial.since)
        what, why, since = "read runs", first.message, first.since
    else:
        return None
    repos = sorted({slot.repo for slot in refused} | unreadable.keys())
    title, detail = f"GitHub does not let us {what}", f"{why}\nRepos: {listed(repos)}"
    return Finding(subject=PERMISSION, kind="permission", since=since, title=title, detail=detail)


def _billing_finding(verdicts: Sequence[ScheduleHealth], outages: Outages) -> Finding | None:
    last_resolved = max(
        (s.closed_at for s in outages.spans if s.subject == BILLING and s.closed_at), default=LONG_AGO
    )
    stopped = [
        (slot, slot.diagnosis.error)
        for verdict in verdicts
        for slot in verdict.recent
        if slot.diagnosis and slot.diagnosis.billing and settled_at(slot) > last_resolved
    ]
    if not stopped:
        return None
    latest, cause = max(stopped, key=lambda each: settled_at(each[0]))
    keys = {slot.key for slot, _ in stopped}
    # Self-hosted runners go on through a billing stop, so only a workflow that was stopped shows its end.
    later = (slot for verdict in verdicts if verdict.key in keys for slot in verdict.recent)
    if any(s.started_at and s.started_at > settled_at(latest) and s.state is not State.QUEUED for s in later):
        return None
    return Finding(
        subject=BILLING,
        kind="billing",
        since=min(settled_at(slot) for slot, _ in stopped),
        title="GitHub is not starting jobs",
        detail=f"Runs fail with a job that never started. {cause}\nRun: {latest.run_url}"
        f"\nSchedules: {listed(sorted(map(str, keys)))}",
    )


def _standing_refusals(verdicts: Collection[ScheduleHealth], status: int, *, by_repo: bool) -> list[Slot]:
    """Refusals with no accepted dispatch after them, in their repo or anywhere. Newest first."""
    unhealthy = (slot for verdict in verdicts if verdict.findings for slot in verdict.recent)
    refused = [slot for slot in unhealthy if slot.state is State.REFUSED and slot.http_status == status]
    if not refused:
        return []
    accepted: dict[str, datetime] = {}
    for verdict in verdicts:
        if sent_at := next((slot.sent_at for slot in verdict.recent if slot.run_id), None):
            scope = verdict.key.repo if by_repo else ""
            accepted[scope] = max(sent_at, accepted.get(scope, sent_at))
    standing = (
        s for s in refused if s.active_since >= accepted.get(s.repo if by_repo else "", s.active_since)
    )
    return sorted(standing, key=lambda slot: slot.active_since, reverse=True)
