"""One poll of one repo: reading its runs from GitHub, and recording them on their slots."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import PurePosixPath

from msgspec.structs import replace
from sqlalchemy import Connection

from fsc_orchestration.dispatch.clock_check import is_clock_wrong
from fsc_orchestration.dispatch.rules import NEW_RUNS_SHOW_WITHIN
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.model import GitHubError, Job, NotSentError, Run
from fsc_orchestration.github.rate_limit import (
    clear_denial,
    note_denial,
)
from fsc_orchestration.github.refusals import advice
from fsc_orchestration.ledger import slots, stored_schedules, system_state, transitions
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.model import UNDER_WAY, Reason, Slot, State
from fsc_orchestration.runs.results import DUPLICATES_SHOW_WITHIN, note_duplicates, record_github_run
from fsc_orchestration.runs.retry_and_cancel import has_come, send_command, wants_command
from fsc_orchestration.runs.unconfirmed import is_due_a_search, settle
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.times import LONG_AGO

LOST_AFTER = timedelta(hours=6)
_LOOK_FOR_UNSEEN_EVERY = timedelta(minutes=5)
_RERUNS_ALLOWED_FOR, _RERUNS_LIKELY_FOR = timedelta(days=30), timedelta(days=1)
# A run's start takes one request, which is left out when the budget or the time is short.
_JOBS_NEED_SHARE, _JOBS_TIME_LIMIT = 0.4, timedelta(seconds=5)
_MAY_NOT_READ = "Give the token or App read access to Actions in this repo."
_BEGUN = ("in_progress", "completed")
_BAD_ENDS = (State.FAILED, State.CANCELLED)

_ROUNDING = timedelta(seconds=1)


class RepoPoller:
    """`before_success` is called before a run's success is recorded, and so before its `after` rows start."""

    def __init__(
        self, ledger: Ledger, github: GitHub, before_success: Callable[[Key], None] = lambda key: None
    ) -> None:
        self._ledger, self._github, self._before_success = ledger, github, before_success
        self.clock = github.session.clock
        self._started_at = self.clock()
        self._settled_at: dict[Key, datetime] = {}
        self._unchanged_runs: dict[str, dict[int, Run]] = {}
        """Each repo's listed runs that have been recorded, so that they are passed over until they change."""
        self._last_polled: dict[str, tuple[Sequence[Run], Sequence[Slot]]] = {}

    def settle(self, open_slots: Sequence[Slot]) -> None:
        unclear: dict[Key, list[Slot]] = defaultdict(list)
        for slot in open_slots:
            if slot.state is State.UNCLEAR:
                unclear[slot.key].append(slot)
        for key, doubts in unclear.items():
            now, last = self.clock(), self._settled_at.get(key, LONG_AGO)
            if any(is_due_a_search(slot, last, now) for slot in doubts):
                self._settled_at[key] = now
                settle(self._ledger, self._github, doubts)

    def poll(self, repo: str, open_slots: Sequence[Slot], *, thorough: bool = False) -> list[Slot]:
        """Return the slots that have ended. A thorough poll also covers what seldom changes.

        Raises GitHubError when GitHub cannot be read.
        """
        began = self.clock()
        self.settle(open_slots)
        listed = self._newest_runs(repo)
        # An `after` slot of the wrong day would be judged by that day's pauses, and a retry taken for late.
        if is_clock_wrong(self._ledger, self._github.session.skew, self.clock()):
            return []
        watched = {slot.run_id: slot for slot in open_slots if slot.state in UNDER_WAY and slot.run_id}
        awaited = {slot.key for slot in open_slots if slot.state is State.WAITING}
        by_id = {run.id: run for run in listed}
        wanted = [
            slot
            for slot in (*watched.values(), *(self._last_failures(repo) if thorough else ()))
            if self._needs_reading_by_id(slot, slot.run_id in by_id, slot.key in awaited, thorough=thorough)
        ]
        is_settled = not (thorough or wanted or awaited or any(wants_command(s, began) for s in open_slots))
        if self._last_polled.pop(repo, None) == (listed, open_slots) and is_settled and open_slots:
            self._last_polled[repo] = listed, open_slots
            return []
        fresh = self._read_runs(wanted)
        unchanged = self._unchanged_runs.get(repo, {})
        runs = {run.id: run for run in listed if run.id in watched or unchanged.get(run.id) != run}
        runs |= {run_id: run for run_id, run in fresh.items() if run}
        runs |= (timed := self._with_start_times(repo, runs))
        unread = {slot.key for slot in wanted if slot.run_id not in fresh}
        for key in {s.key for id, s in watched.items() if id in runs and runs[id].conclusion == "success"}:
            self._before_success(key)
        with self._ledger.write() as db:
            now, skew = self.clock(), self._github.session.skew
            clear_denial(db, repo)
            ours = {slot.run_id: slot for slot in slots.by_runs(db, repo, runs) if slot.run_id}
            # A slot that got its run only during this poll waits for the next, which reads when it started.
            seen = [
                record_github_run(db, slot, runs[run_id], now, listed, skew)
                for run_id, slot in ours.items()
                if run_id in timed or not _needs_start_time(slot, runs[run_id])
            ]
            for slot in wanted:
                if slot.run_id in fresh and slot.run_id not in runs:
                    _note_missing_run(db, slot, now)
            # An earlier run may be our own, which a ledger restored from a backup has forgotten.
            since = self._started_at + skew - _ROUNDING
            external_runs = [run for run in runs.values() if run.id not in ours and run.created_at >= since]
            note_duplicates(db, repo, external_runs, skew, now)
            checked = (awaited & {slot.key for slot in watched.values()}) - unread
            stored_schedules.set_columns(db, {key: {"runs_checked_at": began} for key in checked})
        suspects = {run.id for run in external_runs if now - run.created_at < DUPLICATES_SHOW_WITHIN}
        self._unchanged_runs[repo] = {run.id: run for run in listed if run.id not in suspects}
        for slot in seen:
            # Lists can be stale, so a run is never retried on their word.
            is_sure = slot.run_id in fresh or slot.state is not State.RETRYING or slot.is_cancel_requested
            if slot.run_id in watched and is_sure and wants_command(slot, now):
                send_command(self._ledger, self._github, slot)
        if thorough:
            self._note_disabled(repo)
            self._github.default_branch(repo, refresh=True)
        # A run may be listed as going before any of its jobs is, and only asking again shows that start.
        if all(run.status == runs.get(run.id, run).status for run in listed):
            self._last_polled[repo] = listed, open_slots
        return [slot for slot in seen if slot.run_id in watched and not slot.is_open]

    def _newest_runs(self, repo: str) -> list[Run]:
        try:
            return self._github.newest_runs(repo)
        except GitHubError as error:
            if error.is_gone:
                return []  # The repo is gone or hidden, which its runs will show.
            if error.is_forbidden:
                self._last_polled.pop(repo, None)
                with self._ledger.write() as db:
                    note_denial(db, repo, f"{error} {advice(str(error), _MAY_NOT_READ)}", self.clock())
            raise

    def _with_start_times(self, repo: str, runs: Mapping[int, Run]) -> dict[int, Run]:
        """Give the runs of ours that have left the queue since the last poll, each with its `started_at`."""
        begun = {run.id: run for run in runs.values() if run.status in _BEGUN}
        if not begun:
            return {}
        with self._ledger.read() as db:
            ours = {slot.run_id: slot for slot in slots.by_runs(db, repo, begun)}
        found, deadline = {}, self.clock() + _JOBS_TIME_LIMIT
        for run in begun.values():
            slot = ours.get(run.id)
            if slot and _needs_start_time(slot, run):
                found[run.id] = _with_start_time(run, self._jobs_if_affordable(repo, run, deadline))
        return found

    def _jobs_if_affordable(self, repo: str, run: Run, deadline: datetime) -> list[Job] | None:
        now = self.clock()
        with suppress(GitHubError):
            if now < deadline and self._github.session.status(repo).share_left(now) > _JOBS_NEED_SHARE:
                return self._github.jobs(repo, run.id)
        return None

    def _read_runs(self, wanted: Sequence[Slot]) -> dict[int, Run | None]:
        """None stands for a run that is gone. Those that could not be asked for are left out."""
        runs: dict[int, Run | None] = {}
        for repo, run_id in ((slot.repo, slot.run_id) for slot in wanted if slot.run_id):
            try:
                runs[run_id] = self._github.run(repo, run_id)
            except GitHubError as error:
                if error.status is None or isinstance(error, NotSentError):
                    break  # What has been read so far is still worth recording.
                if error.is_gone:
                    runs[run_id] = None
        return runs

    def _needs_reading_by_id(self, slot: Slot, is_listed: bool, is_awaited: bool, *, thorough: bool) -> bool:
        now = self.clock()
        if not is_listed:  # Too new for the list, or behind many newer runs.
            return has_come(slot.recheck_at, now)
        if slot.state is State.RETRYING:
            return has_come(slot.retry_at, now)
        # In case the list is stale: when a slot depends on the answer, and now and then for a long run.
        return slot.is_open and (
            is_awaited or (thorough and now - slot.active_since > _LOOK_FOR_UNSEEN_EVERY)
        )

    def _last_failures(self, repo: str) -> list[Slot]:
        """The runs that a person is likely to re-run on GitHub, however far down the list they are."""
        now, found = self.clock(), []
        with self._ledger.read() as db:
            for key in stored_schedules.entries(db, [repo]):
                found += slots.newest_in(
                    db, key, (State.SUCCEEDED, *_BAD_ENDS), since=now - _RERUNS_ALLOWED_FOR
                )
                found += slots.newest_in(db, key, _BAD_ENDS, 2, since=now - _RERUNS_LIKELY_FOR)
        return list({s.id: s for s in found if s.state in _BAD_ENDS and not s.unseen_since}.values())

    def _note_disabled(self, repo: str) -> None:
        workflows = self._github.workflows(repo)
        disabled = tuple(
            PurePosixPath(each.path).stem for each in workflows if each.state.startswith("disabled")
        )
        with self._ledger.write() as db:
            system_state.save_disabled_workflows(db, repo, disabled)


def _needs_start_time(slot: Slot, run: Run) -> bool:
    is_new = slot.state in {State.QUEUED, State.LOST} or run.run_attempt > slot.attempt
    return is_new and run.status in _BEGUN


def _with_start_time(run: Run, jobs: Sequence[Job] | None) -> Run:
    is_going = run.status == "in_progress"
    if jobs is None:
        # A run that is going was last updated at about its start. Of one that has ended, we cannot say.
        return replace(run, started_at=run.updated_at if is_going else None)
    # A re-run lists the jobs that it did not repeat, with their old times.
    asked_at = run.run_started_at if run.run_attempt > 1 and run.run_started_at else LONG_AGO
    starts = [
        job.started_at for job in jobs if job.has_started and job.started_at and job.started_at >= asked_at
    ]
    if is_going and not starts:
        return replace(run, status="queued")
    return replace(run, started_at=min(starts, default=None))


def _note_missing_run(db: Connection, slot: Slot, now: datetime) -> None:
    unseen_for = now - (slot.unseen_since or now)
    if slot.is_open and unseen_for > LOST_AFTER:
        reason = "Its run can no longer be seen: it was deleted, or the token lost access."
        transitions.close(db, slot, State.LOST, Reason.RUN_GONE, reason, now)
    else:
        is_overdue = slot.is_open and unseen_for > NEW_RUNS_SHOW_WITHIN
        transitions.mark_unseen(db, slot, now, now + _LOOK_FOR_UNSEEN_EVERY if is_overdue else None)
