"""What a day of the fleet costs of GitHub's hourly budget, on a simulated clock."""

import argparse
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import fleet
from fsc_orchestration.testing.github import FakeGitHub
from tests.simulation.fleet import counted_requests_by_hour
from tests.simulation.rig import Rig


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--file", type=Path, help="load the schedules from here instead of making them up")
    parser.add_argument("--hours", type=int, default=24)
    options = parser.parse_args()
    rows = fleet.load(options.file) if options.file else fleet.generate()
    start, stand_in = datetime(2027, 1, 31, 23, 59, tzinfo=UTC), partial(FakeGitHub, keep_requests=0)
    with TemporaryDirectory() as folder, Rig(Path(folder), start=start, stand_in=stand_in) as rig:
        counts = counted_requests_by_hour(rig, rows, options.hours)
        runs = len(rig.runs())
    print(
        "| schedules | hours | runs | counted requests an hour | in the worst hour |\n|---|---|---|---|---|"
    )
    print(
        f"| {len(rows):,} | {len(counts)} | {runs:,} | {sum(counts) / len(counts):,.0f} | {max(counts):,} |"
    )


if __name__ == "__main__":
    main()
