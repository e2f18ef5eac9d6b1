"""A fleet of repos to measure against: made up from a seed, or loaded from a file.

    rows = generate(scale=10)            # or load(Path("schedules.csv"))
    config_file = write_fleet(rows, folder)

`python -m benchmarks.fleet FOLDER` writes one from the command line.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

OWNER = "acme"
REPOS = 42
WORST_MINUTE = 56
"""How many of each 42 repos' schedules are due at 00:00 UTC, every day."""

_HOUR, _DAY, _WEEK, _MONTH = 60, 1440, 10_080, 43_200
# Minutes between slots, and how many schedules have that cadence: 527 of them, about 8,682 slots a day.
_CADENCES = {
    5: 3, 6: 3, 10: 2, 15: 8, 20: 12, 30: 56,
    _HOUR: 79, 2 * _HOUR: 5, 4 * _HOUR: 54, 12 * _HOUR: 15, _DAY: 168, _WEEK: 70, _MONTH: 52,
}  # fmt: skip
_SCHEDULERS = {"csv": 100, "gh": 182, "evm": 245}

_JOBS = """
concurrency:
  group: ${{ github.workflow }}

env:
  DBT_PROFILES_DIR: ./
  WAREHOUSE: "${{ vars.WAREHOUSE }}"

jobs:
  run_dbt_jobs:
    runs-on: ubuntu-latest
    environment:
      name: production
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - name: Install
        run: |
          pip install -r requirements.txt
          dbt deps
      - name: Run dbt
        run: dbt run --select tag:scheduled
"""


@dataclass(frozen=True)
class Row:
    repo: str
    """owner/repo"""
    workflow: str
    cron: str
    scheduled_by: str = "csv"
    """Before migrating: the seed (csv), GitHub's cron (gh), or a task that a dbt macro made (evm)."""


def generate(scale: int = 1, seed: int = 0) -> list[Row]:
    """Give 42 repos and 527 schedules, `scale` times over."""
    random = Random(seed)
    return [row for copy in range(scale) for row in _one_fleet(random, copy * REPOS)]


def _one_fleet(random: Random, first_repo: int) -> list[Row]:
    cadences, schedulers = _shuffled(random, _CADENCES), _shuffled(random, _SCHEDULERS)
    daily = [number for number, minutes in enumerate(cadences) if minutes <= _DAY]
    at_midnight = set(random.sample(daily, WORST_MINUTE))
    # Every repo has a schedule, and a few have many.
    repos = [*range(REPOS), *random.choices(range(REPOS), range(4, REPOS + 4), k=len(cadences) - REPOS)]
    return [
        Row(
            f"{OWNER}/team{first_repo + repo:03}-models",
            f"dbt_run_{number:03}",
            _cron(random, minutes, at_midnight=number in at_midnight),
            scheduler,
        )
        for number, (repo, minutes, scheduler) in enumerate(
            zip(sorted(repos), cadences, schedulers, strict=True)
        )
    ]


def _shuffled(random: Random, counts: dict) -> list:
    return random.sample(list(counts), sum(counts.values()), counts=list(counts.values()))


def _cron(random: Random, minutes: int, *, at_midnight: bool) -> str:
    minute = 0 if at_midnight else random.randrange(1, min(minutes, _HOUR))
    hour = 0 if at_midnight else random.randrange(24)
    if minutes < 15:
        return f"{minute}-59/{minutes} * * * *"
    if minutes <= _HOUR:
        return f"{','.join(map(str, range(minute, _HOUR, minutes)))} * * * *"
    if minutes < _DAY:
        return f"{minute} */{minutes // _HOUR} * * *"
    day = random.randint(1, 28) if minutes == _MONTH else "*"
    return f"{minute} {hour} {day} * {random.randrange(7) if minutes == _WEEK else '*'}"


def load(file: Path) -> list[Row]:
    """Read the columns repo (without its owner), workflow_name, workflow_schedule, scheduled_by."""
    with file.open(newline="", encoding="utf-8-sig") as lines:
        return [
            Row(f"{OWNER}/{row['repo']}", row["workflow_name"], row["workflow_schedule"], row["scheduled_by"])
            for row in csv.DictReader(lines)
        ]


def write_fleet(rows: Sequence[Row], folder: Path) -> Path:
    """Write each repo as it is after migrating, and give the path of their fsc.toml."""
    _write_repos([Row(row.repo, row.workflow, row.cron) for row in rows], folder)
    repos = dict.fromkeys(row.repo for row in rows)
    tables = (f'[[repo]]\nname = "{repo}"\npath = "{repo.partition("/")[2]}"\n' for repo in repos)
    return _write(folder / "fsc.toml", "\n".join(tables))


def write_old_fleet(rows: Sequence[Row], folder: Path) -> Path:
    """Write each repo as it is before migrating, and give the path of an export of SHOW TASKS."""
    _write_repos(rows, folder)
    with (folder / "tasks.csv").open("w", newline="") as export:
        headings = ("name", "database_name", "schema_name", "warehouse", "schedule", "state", "definition")
        csv.writer(export).writerows([headings, *_tasks(rows)])
    return folder / "tasks.csv"


def _tasks(rows: Iterable[Row]) -> Iterator[tuple[str, ...]]:
    """The seed's rows are tasks too."""
    for row in rows:
        if row.scheduled_by != "gh":
            owner, repo = row.repo.split("/")
            call = f"github_actions.workflow_dispatches('{owner}', '{repo}', '{row.workflow}.yml', NULL)"
            name, database = f"TRIGGER_{row.workflow.upper()}", repo.partition("-")[0].upper()
            schedule = f"USING CRON {row.cron} UTC"
            yield (
                name,
                database,
                "GITHUB_ACTIONS",
                "DBT",
                schedule,
                "started",
                f"BEGIN\n  SELECT {call};\nEND;",
            )


def _write_repos(rows: Iterable[Row], folder: Path) -> None:
    repos: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        repos[row.repo].append(row)
    for repo, own in repos.items():
        root = folder / repo.partition("/")[2]
        if seeded := [f'{row.workflow},"{row.cron}"\n' for row in own if row.scheduled_by == "csv"]:
            header = "workflow_name,workflow_schedule\n"
            _write(root / "data/github_actions__workflows.csv", header + "".join(seeded))
        for workflow in {row.workflow for row in own}:
            crons = [row.cron for row in own if row.workflow == workflow and row.scheduled_by == "gh"]
            schedule = "  schedule:\n" * bool(crons) + "".join(f"    - cron: '{cron}'\n" for cron in crons)
            text = f"name: {workflow}\n\non:\n  workflow_dispatch:\n{schedule}{_JOBS}"
            _write(root / f".github/workflows/{workflow}.yml", text)


def _write(file: Path, text: str) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a fleet of repos into a folder.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--file", type=Path, help="load the schedules from here instead of making them up")
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--old", action="store_true", help="write the repos as they are before migrating")
    options = parser.parse_args()
    rows = load(options.file) if options.file else generate(options.scale)
    print((write_old_fleet if options.old else write_fleet)(rows, options.folder))


if __name__ == "__main__":
    main()
