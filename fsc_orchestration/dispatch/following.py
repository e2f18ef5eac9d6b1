"""One look at one repo: settle its unclear slots, read its runs, and send their cancels and retries."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import PurePosixPath

from sqlalchemy import Connection

from fsc_orchestration.dispatch.commands import is_time, send_command, wants_command
from fsc_orchestration.dispatch.progress import observe
from fsc_orchestration.dispatch.rivals import note_rivals
from fsc_orchestration.dispatch.settling import settle
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.replies import GitHubError, Run
from fsc_orchestration.ledger import catalog, facts, slots
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.records import UNDER_WAY, Slot, State
from fsc_orchestration.schedules.model import Key

LOST_AFTER = timedelta(hours=6)
_NEW_RUNS_SHOW_WITHIN = timedelta(minutes=2)
_LOOK_FOR_UNSEEN_EVERY = timedelta(minutes=5)
_RERUNS_ALLOWED_FOR = timedelta(days=30)
_ENDED = (State.SUCCEEDED, State.FAILED, State.CANCELLED)


class Following:
    def __init__(self, ledger: Ledger, github: GitHub) -> None:
        self._ledger, self._github = ledger, github
        self._clock = github.session.clock

    @cached_property
    def _login(self) -> str | None:
        return self._github.session.login()

    def settle(self, open_slots: Sequence[Slot]) -> None:
        unclear: dict[Key, list[Slot]] = defaultdict(list)
        for slot in open_slots:
            if slot.state is State.UNCLEAR:
                unclear[slot.key].append(slot)
        for key, doubts in unclear.items():
            with suppress(GitHubError):  # It stays unclear, and the next look tries again.
                settle(self._ledger, self._github, key, doubts, self._login)

    def look(self, repo: str, open_slots: Sequence[Slot], *, thorough: bool = False) -> None:
        """Raises GitHubError when GitHub cannot be read. A thorough look also covers what seldom changes."""
        self.settle(open_slots)
        listed = self._newest_runs(repo)
        runs = {run.id: run for run in listed}
        watched = [slot for slot in open_slots if slot.state in UNDER_WAY]
        unseen = []
        for slot in watched + (self._last_failures(repo) if thorough else []):
            if slot.run_id and self._needs_own_look(slot, runs.get(slot.run_id), thorough=thorough):
                try:
                    runs[slot.run_id] = self._github.run(repo, slot.run_id)
                except GitHubError as error:
                    runs.pop(slot.run_id, None)
                    if error.status not in {403, 404}:
                        break  # What has been read so far is still worth recording.
                    unseen.append(slot)
        looked_at = {slot.id for slot in watched}
        with self._ledger.write() as db:
            now = self._clock()
            ours = {slot.run_id: slot for slot in slots.by_runs(db, repo, runs) if slot.run_id}
            seen = [observe(db, slot, runs[run_id], now, listed) for run_id, slot in ours.items()]
            for slot in unseen:
                _note_unseen(db, slot, now)
            note_rivals(db, repo, listed, ours, self._github.session.skew, now)
        for slot in seen:
            if slot.id in looked_at and wants_command(slot, now):
                send_command(self._ledger, self._github, slot)
        if thorough:
            self._note_disabled(repo)

    def _newest_runs(self, repo: str) -> list[Run]:
        try:
            return self._github.newest_runs(repo)
        except GitHubError as error:
            if error.status in {403, 404}:  # The repo is gone or hidden, which its runs will show.
                return []
            raise

    def _needs_own_look(self, slot: Slot, listed: Run | None, *, thorough: bool) -> bool:
        now = self._clock()
        if listed is None:  # Too new for the list, or behind many newer runs.
            return slot.unseen_since is None or is_time(slot, now)
        # Lists can be stale. Never retry on their word, and now and then check it for a long run.
        is_long = slot.is_open and now - slot.active_since > _LOOK_FOR_UNSEEN_EVERY
        return (slot.state is State.RETRYING and is_time(slot, now)) or (thorough and is_long)

    def _last_failures(self, repo: str) -> list[Slot]:
        """The runs that a person is likely to re-run on GitHub, however far down the list they are."""
        with self._ledger.read() as db:
            last = [slot for key in catalog.entries(db, [repo]) for slot in slots.newest_in(db, key, _ENDED)]
        now = self._clock()
        return [s for s in last if s.state is not State.SUCCEEDED and now - s.due_at < _RERUNS_ALLOWED_FOR]

    def _note_disabled(self, repo: str) -> None:
        workflows = self._github.workflows(repo)
        disabled = tuple(
            PurePosixPath(each.path).stem for each in workflows if each.state.startswith("disabled")
        )
        with self._ledger.write() as db:
            known = facts.DISABLED_WORKFLOWS.get(db)
            if known.get(repo, ()) != disabled:
                facts.DISABLED_WORKFLOWS.set(db, known | {repo: disabled})


def _note_unseen(db: Connection, slot: Slot, now: datetime) -> None:
    since = slot.unseen_since or now
    if not slot.is_open or now - since > _NEW_RUNS_SHOW_WITHIN:
        slot = slots.change(db, slot, not_before=now + _LOOK_FOR_UNSEEN_EVERY) or slot
    if slot.is_open and now - since > LOST_AFTER:
        reason = "Its run can no longer be seen: it was deleted, or the token lost access."
        slots.change(db, slot, state=State.LOST, reason=reason)
    else:
        slots.change(db, slot, unseen_since=since)
