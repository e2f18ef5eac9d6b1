"""Scheduler processes that interleave, stall, lose the ledger and die at any step."""

from concurrent.futures import Executor, Future
from contextlib import contextmanager
from datetime import timedelta

from fsc_orchestration.dispatch.clock_check import ClockError
from fsc_orchestration.ledger.database import LedgerError
from tests.simulation.parts import MemoryTransport
from tests.simulation.rig import REPO, TICK_SECONDS, Scheduler


class Crash(BaseException):
    """Like SIGKILL, nothing in the product can catch it."""


class Process:
    """Stands between one scheduler and both its ledger and its network."""

    def __init__(self, storm):
        self._storm, self._random, self._clock = storm, storm.random, storm.rig.clock
        self._network = MemoryTransport(storm.rig.stand_in, self._wait_for_reply)
        self._pool = _Threads(storm)
        self._scheduler = Scheduler(storm.rig.config, self, self._request, storm.rig.wall_clock, self._pool)
        self._busy, self._follow_at = set(), self._clock()
        self.is_dead, self.clock_error = False, None

    def advance(self):
        """Do what is due, and say whether more is due in a moment."""
        self._attempt("dispatch", self._dispatch)
        self._attempt("send", self._pool.work)
        if self._clock() >= self._follow_at:
            self._follow_at = self._clock() + timedelta(seconds=TICK_SECONDS)
            self._attempt("follow", self._scheduler.poller.run)
        status = self._scheduler.github.session.status(REPO)
        is_serial = status.blocked_until <= self._clock() < status.serial_until
        return not self.is_dead and (is_serial or self._pool.has_answers)

    def _dispatch(self):
        try:
            self._scheduler.dispatcher.step()
            self.clock_error = None
        except ClockError as error:
            self.clock_error = str(error)

    def read(self):
        return self._storm.rig.ledger.read()

    @contextmanager
    def write(self):
        with self._storm.rig.ledger.write() as db:
            before = db.connection.total_changes
            yield db
            stage = self._storm.stage
            if changed := db.connection.total_changes > before:
                self._maybe_fail(f"{stage}: before a commit")
            elif self.is_dead:
                raise Crash
        if changed:
            self._maybe_fail(f"{stage}: after a commit")

    def _request(self, method, path, headers, body):
        kind = path.rpartition("/")[2] if method == "POST" else "read"
        self._maybe_crash(f"before a request: {kind}")
        self._network.connected = self._storm.rig.transport.connected
        try:
            return self._network(method, path, headers, body)
        finally:
            self._maybe_crash(f"after a request: {kind}")

    def _wait_for_reply(self, seconds):
        if self._storm.stage == "send":
            self._pool.delay += seconds
        elif seconds or self._random.random() < 0.02:
            self._storm.run_for(seconds)  # Meanwhile, everything else goes on.

    def _attempt(self, stage, action):
        if self.is_dead or stage in self._busy:
            return
        self._busy.add(stage)
        outer, self._storm.stage = self._storm.stage, stage
        try:
            action()
        except Crash, LedgerError:
            pass
        finally:
            self._busy.discard(stage)
            self._storm.stage = outer

    def _maybe_crash(self, where):
        # Likelier where none has happened yet, so that every storm covers every place.
        rate = self._storm.crash_rate * (1 if where in self._storm.crashes else 10)
        if not self.is_dead and self._random.random() < rate:
            self.is_dead = True
            self._storm.crashes[where] += 1
        if self.is_dead:
            raise Crash

    def _maybe_fail(self, where):
        self._maybe_crash(where)
        if self._random.random() < self._storm.crash_rate:
            self._storm.events["ledger errors"] += 1
            raise LedgerError("The connection to the database was lost.")


class _Threads(Executor):
    """Each task starts when it gets round to it, and ends when its replies would have come."""

    def __init__(self, storm):
        self._storm = storm
        self.tasks, self.delay, self.has_answers = [], 0.0, False

    def submit(self, send, slot, by):
        random, future = self._storm.random, Future()
        stall = random.choice((3, 8, 12, 100)) if random.random() < 0.005 else 0
        self._at(stall, lambda: self._send(future, send, slot, by))
        return future

    def work(self):
        self._storm.random.shuffle(self.tasks)
        self.has_answers = False
        while ready := [task for task in self.tasks if task[0] <= self._storm.rig.clock()]:
            for task in ready:
                self.tasks.remove(task)
                self.has_answers = True
                task[1]()

    def _send(self, future, send, slot, by):
        self.delay, self._storm.sending = 0.0, slot
        try:
            answer = send(slot, by)
        finally:
            self._storm.sending = None
        self._at(self.delay, lambda: future.set_result(answer))

    def _at(self, seconds, action):
        self.tasks.append((self._storm.rig.clock() + timedelta(seconds=seconds), action))
