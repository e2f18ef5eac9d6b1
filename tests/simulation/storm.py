"""A seeded spell of bad weather over two schedulers that share a ledger."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from random import Random

from fsc_orchestration.ledger.model import Cause
from fsc_orchestration.testing.github import FakeGitHub, Fault, Outcome
from tests.health.watched import WatchedRig
from tests.health.webhook import Webhook
from tests.simulation.processes import Process
from tests.simulation.rig import TICK_SECONDS

REPOS = ("acme/alpha", "acme/beta", "acme/gamma")
_COLUMNS = "overlap,retries,max_late,after,inputs"
_LIMITS = tuple(fault for fault in Fault if fault.name.startswith("LIMIT"))
_OTHER_FAULTS = tuple(fault for fault in Fault if fault not in _LIMITS)
_SPELL_SECONDS = 240
_WATCH_EVERY = timedelta(seconds=15)


@dataclass(frozen=True)
class Row:
    repo: str
    workflow: str
    every: int | None
    """Minutes between slots. None: it runs after others."""
    overlap: str
    retries: int
    max_late: str
    mode: str = ""
    """Its input, which tells it from the workflow's other row."""
    after: str = "job0"

    def __str__(self):
        cron, after = (f"*/{self.every} * * * *", "") if self.every else ("", self.after)
        inputs = self.mode and f"mode={self.mode}"
        return f"{self.workflow},{cron},{self.overlap},{self.retries},{self.max_late},{after},{inputs}"


@dataclass
class Pause:
    repo: str
    workflow: str | None
    since: datetime
    until: datetime | None = None
    catches_up: bool = False


def identity(slot):
    """A restored or rewound ledger gives ids out again."""
    return slot.key, slot.due_at, slot.work, slot.cause is Cause.AFTER and slot.sequence, slot.is_backfill


class _Witness(FakeGitHub):
    """Knows what GitHub would not tell: which slot's request made each run."""

    def __init__(self, storm, clock):
        super().__init__(clock, keep_requests=0)
        self._storm = storm

    def start_run(self, repo, file, **details):
        run_id = super().start_run(repo, file, **details)
        if slot := self._storm.sending:
            self._storm.made[identity(slot)].append(run_id)
        return run_id


class Storm:
    def __init__(self, folder, seed, workflows_per_repo):
        self.random = random = Random(seed)
        self.hook = Webhook()
        self.rig = rig = WatchedRig(
            folder, stand_in=lambda clock: _Witness(self, clock), env={"FSC_ALERT_URLS": self.hook.url}
        )
        self.made, self.crashes, self.events = defaultdict(list), Counter(), Counter()
        self.stage, self.sending, self.crash_rate = None, None, 0.0
        self.pauses, self.began, self._watched_at = [], rig.clock(), rig.clock()
        self.gaps = []
        """When a repo had no rows."""
        self.log = []
        """When each spell began, for finding out what led to a fault."""
        self.forgotten = set()
        """The runs that were made between a backup and its restoring."""
        self.red = defaultdict(list)
        """When `fsc status` blamed each workflow, and under None when it or an alert blamed all."""
        rig.stand_in.clock_skew = random.choice((0, -4.3, 7.6))
        rig.stand_in.hourly_limit = 5_000 if seed % 4 == 3 else 15_000
        rig.stand_in.refuses_run_details = seed % 5 == 4
        self.rows = [self._row(repo, n) for repo in REPOS for n in range(workflows_per_repo)]
        # The last workflow of each repo also has a rarer row, which shares its minutes.
        last = self.rows[workflows_per_repo - 1 :: workflows_per_repo]
        self.rows += [replace(row, every=10, mode="full") for row in last]
        self.rows += [Row(repo, "joined", None, "allow", 0, "12h", after="job0 & job2") for repo in REPOS]
        self.backfilled = []
        """The workflow and range of each backfill."""
        for repo in REPOS:
            self.write_csv(repo)
            rig.workflow("job2", repo).concurrency = random.choice(("queue", "cancel"))
        rig.workflow("job3", REPOS[0]).state = "disabled_manually"
        self.processes = [Process(self), Process(self)]

    def write_csv(self, repo):
        own = [str(row) for row in self.rows if row.repo == repo]
        self.rig.schedule(*own, repo=repo, columns=_COLUMNS, script=self._outcome, inputs={"mode": {}})

    def blow(self, minutes):
        """Go through every kind of weather in a shuffled order, again and again, then let all runs end."""
        with self.hook:
            self._blow(minutes)

    def _blow(self, minutes):
        end, spells = self.began + timedelta(minutes=minutes), []
        self.rig.stand_in.rename_repo(REPOS[2], "acme/renamed")
        while self.rig.clock() < end:
            spells = spells or self.random.sample(_SPELLS, len(_SPELLS))
            spell = spells.pop()
            self.events["spells of" + spell.__name__.replace("_", " ")] += 1
            self.log.append((self.rig.clock(), spell.__name__))
            self.crash_rate = 0.002
            self._backfill()
            spell(self)
            for _ in range(_SPELL_SECONDS // 40):
                self._people_act()
                self.run_for(40)
            self._clear()
        self.run_for(120)
        self.ended = self.rig.clock()
        self.rig.flip(on=False)
        self.pauses.append(Pause("", None, self.ended))
        self.crash_rate = 0.0
        while self.rig.clock() < end + timedelta(hours=4) and (open_slots := self.rig.open_slots()):
            self.run_for(60)
            if open_slots and open_slots[0].due_at > self.rig.clock():  # Left by a clock that was ahead.
                self.rig.clock.now = open_slots[0].due_at

    def run_for(self, seconds):
        clock = self.rig.clock
        end = clock() + timedelta(seconds=seconds)
        while True:
            if self.stage is None:
                self.processes = [Process(self) if each.is_dead else each for each in self.processes]
            are_busy = [each.advance() for each in self.random.sample(self.processes, 2)]
            if self.stage is None and clock() - self._watched_at >= _WATCH_EVERY:
                self._watch()
            if clock() >= end:
                return
            clock.sleep(1 if any(are_busy) else TICK_SECONDS - clock().timestamp() % TICK_SECONDS)

    def stop_schedulers(self, seconds):
        for process in self.processes:
            process.is_dead = True
        self.rig.clock.sleep(seconds)
        self.rig.restart()

    def _watch(self):
        rig, told = self.rig, len(self.hook.received)
        self._watched_at = now = rig.clock()
        rig.watch_health(next(filter(None, (each.clock_error for each in self.processes)), None))
        for key in (key for key, verdict in rig.verdicts.items() if not verdict.healthy):
            self.red[key].append(now)
        is_wide = any(
            each.notified_at and not each.workflow and each.kind != "notice" for each in rig.open_incidents()
        )
        if is_wide or any("scheduler was down" in str(each) for each in self.hook.received[told:]):
            self.red[None].append(now)

    def _row(self, repo, number):
        choose = self.random.choice
        overlap = "allow" if number < 4 else choose(("allow", "allow", "allow", "skip", "wait", "replace"))
        every = None if number == 1 else choose((1, 1, 1, 1, 2, 5, 30))
        return Row(repo, f"job{number}", every, overlap, choose((0, 0, 2)), choose(("12h", "12h", "2m")))

    def _outcome(self, run_number, attempt):
        choose = self.random.choice
        conclusion = "failure" if self.random.random() < 0.1 else "success"
        return Outcome(conclusion, queued=choose((0, 0, 6)), duration=choose((4, 10, 20, 30, 40, 100)))

    def _people_act(self):
        row = self.random.choice(self.rows)
        self.rig.stand_in.start_run(row.repo, f"{row.workflow}.yml")
        self.events["people's runs"] += 1

    def _backfill(self):
        """Each takes the minutes before the last one's, is asked for twice, and meets the next spell."""
        end = self.began - timedelta(minutes=4 * len(self.backfilled))
        row = self.random.choice(
            [row for row in self.rows if row.every and row.workflow not in {"job0", "job2"}]
        )
        asked = end - timedelta(minutes=4), end, f"{row.repo}/{row.workflow}"
        self.backfilled.append(asked)
        for _ in range(2):
            self.rig.backfill(*asked)
            self.run_for(5)

    def _clear(self):
        self.rig.stand_in.clear_faults()
        self.rig.stand_in.list_lag = 0
        self.rig.transport.connected = True


def _crashes(storm):
    storm.crash_rate = 0.03


def _bad_dispatches(storm):
    storm.rig.stand_in.chaos(storm.random, 0.3, on="dispatch", faults=_OTHER_FAULTS)


def _bad_replies(storm):
    storm.rig.stand_in.chaos(storm.random, 0.05, faults=_OTHER_FAULTS)


def _lagging_lists(storm):
    storm.rig.stand_in.list_lag = storm.random.choice((5, 60, 200))
    _bad_dispatches(storm)


def _rate_limit(storm):
    storm.rig.stand_in.inject(storm.random.choice(_LIMITS), on=storm.random.choice(("dispatch", "any")))


def _github_outage(storm):
    if storm.random.random() < 0.5:
        storm.rig.transport.connected = False
    else:
        storm.rig.stand_in.inject(Fault.UNAVAILABLE, times=None, on="any", repo=storm.random.choice(REPOS))


def _both_schedulers_down(storm):
    storm.stop_schedulers(storm.random.choice((70, 200, 400)))


def _pause(storm):
    repo, now = storm.random.choice(REPOS), storm.rig.clock()
    storm.rig.flip(f"{repo}/*", on=False, until=now + timedelta(seconds=100))
    storm.pauses.append(Pause(repo, None, now, now + timedelta(seconds=100)))


def _window(storm):
    """A planned pause that catches up, with many crashes as it ends."""
    repo = storm.random.choice(REPOS)
    since = storm.rig.clock().replace(microsecond=0) + timedelta(seconds=30)
    until = since + timedelta(seconds=130)
    storm.rig.flip(f"{repo}/*", on=False, starts_at=since, until=until, catches_up=True)
    storm.pauses.append(Pause(repo, None, since, until, catches_up=True))
    _crashes(storm)


def _stacked_pauses(storm):
    """One workflow is held throughout, while wider pauses come and go."""
    rig, repo = storm.rig, storm.random.choice(REPOS)
    rig.flip(f"{repo}/job2", on=False, by="its owner")
    storm.pauses.append(own := Pause(repo, "job2", rig.clock()))
    for scope, paused in ((f"{repo}/*", repo), ("*/*/*", "")):
        rig.flip(scope, on=False)
        storm.pauses.append(wide := Pause(paused, None, rig.clock()))
        storm.run_for(70)
        rig.flip(scope, on=True)
        wide.until = rig.clock()
    storm.run_for(70)
    rig.flip(f"{repo}/job2", on=True)
    own.until = rig.clock()


def _clock_step(storm):
    """With GitHub out of reach, the wrong time cannot be found out until it is right again."""
    rig, choose = storm.rig, storm.random.choice
    rig.transport.connected = storm.random.random() < 0.5
    rig.wall_clock.error = timedelta(hours=choose((1, 3, -24) if rig.transport.connected else (1, 3)))
    storm.run_for(choose((25, 25, 200)))
    rig.wall_clock.error = timedelta(0)
    rig.transport.connected = True


def _restored_backup(storm):
    rig = storm.rig
    restore, before = rig.back_up(), set(rig.stand_in.runs_by_id)
    storm.run_for(storm.random.choice((30, 100, 200)))
    storm.stop_schedulers(storm.random.choice((10, 40, 100)))
    restore()
    storm.forgotten |= rig.stand_in.runs_by_id.keys() - before


def _vanishing_rows(storm):
    repo = storm.random.choice(REPOS)
    storm.rig.schedule(repo=repo, columns=_COLUMNS)
    since = storm.rig.clock()
    storm.run_for(storm.random.choice((40, 200)))
    storm.write_csv(repo)
    storm.gaps.append(Pause(repo, None, since - timedelta(seconds=30), storm.rig.clock()))


_SPELLS = [
    _crashes,
    _bad_dispatches,
    _bad_replies,
    _lagging_lists,
    _rate_limit,
    _github_outage,
    _both_schedulers_down,
    _pause,
    _window,
    _stacked_pauses,
    _clock_step,
    _restored_backup,
    _vanishing_rows,
]
