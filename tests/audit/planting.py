"""A past on the fake GitHub, with delays and drops that are known."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from fsc_orchestration.schedules.cron import parse_cron
from fsc_orchestration.testing.github import FakeGitHub, Outcome

JOBS = "jobs:\n  a:\n    runs-on: ubuntu-latest\n    steps:\n      - run: dbt build\n"


def on_cron(*crons):
    return "on:\n  schedule:\n" + "".join(f"    - cron: '{cron}'\n" for cron in crons) + JOBS


@dataclass
class Past:
    """Times are given in days ago."""

    github: FakeGitHub
    now: datetime
    _runs: list = field(default_factory=list)

    def ago(self, days):
        return self.now - timedelta(days=days)

    def commit(self, name, text, days=100, merged=None, **settings):
        """`name` is owner/repo/workflow."""
        repo, _, workflow = name.rpartition("/")
        if repo not in self.github.repos_by_name:
            self.github.add_repo(repo)
        self.github.add_workflow(repo, f"{workflow}.yml", **settings)
        path, merged_at = f".github/workflows/{workflow}.yml", self.ago(merged or days)
        self.github.commit_file(repo, path, text, self.ago(days), merged_at=merged_at)

    def fire(self, name, cron, days=(32, 0), delay=lambda number: 60, event="schedule"):
        """`delay` gives the seconds by which each slot is late, or None to drop it."""
        repo, _, workflow = name.rpartition("/")
        for number, slot in enumerate(parse_cron(cron).instants("UTC", *map(self.ago, days))):
            if (late := delay(number)) is not None and (at := slot + timedelta(seconds=late)) <= self.now:
                self._runs.append((at, repo, f"{workflow}.yml", event))

    def cron(self, name, cron, **firing):
        self.commit(name, on_cron(cron))
        self.fire(name, cron, **firing)

    def settle(self):
        for at, repo, file, event in sorted(self._runs):
            self.github.start_run(repo, file, event=event, at=at)
        self._runs.clear()


def failing(every):
    return lambda run, attempt: Outcome("failure" if run % every == 0 else "success")
