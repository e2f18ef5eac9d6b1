"""A seeded spell of bad weather over two schedulers that share a ledger."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import timedelta
from random import Random

from fsc_orchestration.testing.github import FakeGitHub, Fault, Outcome
from tests.simulation.processes import Process
from tests.simulation.rig import TICK_SECONDS, Rig

REPOS = ("acme/alpha", "acme/beta", "acme/gamma")
_COLUMNS = "overlap,retries,max_late,after"
_LIMITS = tuple(fault for fault in Fault if fault.name.startswith("LIMIT"))
_OTHER_FAULTS = tuple(fault for fault in Fault if fault not in _LIMITS)
_SPELL_SECONDS = 240


@dataclass(frozen=True)
class Row:
    repo: str
    workflow: str
    every: int | None
    """Minutes between slots. None: it runs after the repo's first workflow."""
    overlap: str
    retries: int
    max_late: str

    def __str__(self):
        cron, after = (f"*/{self.every} * * * *", "") if self.every else ("", "job0")
        return f"{self.workflow},{cron},{self.overlap},{self.retries},{self.max_late},{after}"


class _Witness(FakeGitHub):
    """Knows what GitHub would not tell: which slot's request made each run."""

    def __init__(self, storm, clock):
        super().__init__(clock, keep_requests=0)
        self._storm = storm

    def start_run(self, repo, file, **details):
        run_id = super().start_run(repo, file, **details)
        if slot := self._storm.sending:
            self._storm.made[slot.id].append(run_id)
        return run_id


class Storm:
    def __init__(self, folder, seed, workflows_per_repo):
        self.random = random = Random(seed)
        self.rig = rig = Rig(folder, stand_in=lambda clock: _Witness(self, clock))
        self.made, self.crashes, self.events = defaultdict(list), Counter(), Counter()
        self.stage, self.sending, self.crash_rate = None, None, 0.0
        self.pauses, self.began = [], rig.clock()
        rig.stand_in.clock_skew = random.choice((0, -4.3, 7.6))
        rig.stand_in.hourly_limit = 5_000 if seed % 4 == 3 else 15_000
        rig.stand_in.refuses_run_details = seed % 5 == 4
        self.rows = [self._row(repo, n) for repo in REPOS for n in range(workflows_per_repo)]
        for repo in REPOS:
            own = [str(row) for row in self.rows if row.repo == repo]
            rig.schedule(*own, repo=repo, columns=_COLUMNS, script=self._outcome)
            rig.workflow("job2", repo).concurrency = random.choice(("queue", "cancel"))
        rig.workflow("job3", REPOS[0]).state = "disabled_manually"
        self.processes = [Process(self), Process(self)]

    def blow(self, minutes):
        """Go through every kind of weather in a shuffled order, again and again, then let all runs end."""
        end, spells = self.began + timedelta(minutes=minutes), []
        self.rig.stand_in.rename_repo(REPOS[2], "acme/renamed")
        while self.rig.clock() < end:
            spells = spells or self.random.sample(_SPELLS, len(_SPELLS))
            spell = spells.pop()
            self.events["spells of" + spell.__name__.replace("_", " ")] += 1
            self.crash_rate = 0.002
            spell(self)
            for _ in range(_SPELL_SECONDS // 40):
                self._people_act()
                self.run_for(40)
            self._clear()
        self.ended = self.rig.clock()
        self.rig.flip(on=False)
        self.pauses.append(("", self.ended, None))
        self.crash_rate = 0.0
        while self.rig.open_slots() and self.rig.clock() < end + timedelta(hours=4):
            self.run_for(60)

    def run_for(self, seconds):
        clock = self.rig.clock
        end = clock() + timedelta(seconds=seconds)
        while True:
            if self.stage is None:
                self.processes = [Process(self) if each.is_dead else each for each in self.processes]
            are_busy = [each.advance() for each in self.random.sample(self.processes, 2)]
            if clock() >= end:
                return
            clock.sleep(1 if any(are_busy) else TICK_SECONDS - clock().timestamp() % TICK_SECONDS)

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
    for process in storm.processes:
        process.is_dead = True
    storm.rig.clock.sleep(storm.random.choice((70, 200, 400)))


def _pause(storm):
    repo, now = storm.random.choice(REPOS), storm.rig.clock()
    storm.rig.flip(f"{repo}/*", on=False, until=now + timedelta(seconds=100))
    storm.pauses.append((repo, now, now + timedelta(seconds=100)))


_SPELLS = [
    _crashes,
    _bad_dispatches,
    _bad_replies,
    _lagging_lists,
    _rate_limit,
    _github_outage,
    _both_schedulers_down,
    _pause,
]
