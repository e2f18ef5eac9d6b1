"""How long `fsc audit` takes on the fleet, with 30 days of runs on a GitHub that replies in 150 ms."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from benchmarks import fleet
from fsc_orchestration.testing.github import FakeGitHub, serve
from fsc_orchestration.times import utc_now
from tests.audit.planting import JOBS, Past, on_cron


def plant(rows):
    """Runs are 1 to 40 minutes late, and one slot in fifty is dropped."""
    past, random = Past(FakeGitHub(), utc_now()), Random(0)
    for row in rows:
        name = f"{row.repo}/{row.workflow}"
        if row.scheduled_by == "gh":
            past.commit(name, on_cron(row.cron))
            past.fire(
                name,
                row.cron,
                (31, 0),
                lambda _: None if random.random() < 0.02 else random.triangular(60, 2400, 300),
            )
        else:
            past.commit(name, "on: workflow_dispatch\n" + JOBS)
    past.settle()
    return past.github


def main():
    github = plant(fleet.generate())
    github.latency = 0.15
    with serve(github) as url, TemporaryDirectory() as folder:
        env = os.environ | {"GITHUB_API_URL": url, "GITHUB_TOKEN": "ghp_benchmark"}
        command = [Path(sys.executable).with_name("fsc"), "audit", fleet.OWNER, "--json"]
        began = time.perf_counter()
        result = json.loads(subprocess.check_output(command, cwd=folder, env=env))
        seconds = time.perf_counter() - began
    minutes = Counter(
        seen.at.replace(second=0, microsecond=0) for seen in github.requests if "/runs" in seen.path
    )
    print("\n| measure | figure |\n|---|---|")
    print(f"| repos, workflows on cron | {result['repos']}, {len(result['workflows'])} |")
    print(f"| runs matched | {sum(own['runs'] for own in result['workflows']):,} |")
    print(f"| requests; most for runs in one minute | {len(github.requests):,}; {max(minutes.values())} |")
    print(f"| time | {seconds:.0f} s |")


if __name__ == "__main__":
    main()
