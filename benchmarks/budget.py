"""What the fleet costs of GitHub's limits, with an App's hourly tokens, on a simulated clock."""

import argparse
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import fleet
from benchmarks.measure import most_in_a_minute
from benchmarks.scheduler import print_figures
from fsc_orchestration.runs.poller import STEP
from tests.simulation.fleet import counted_requests_by_hour
from tests.simulation.parts import app_environment
from tests.simulation.rig import Rig


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--file", type=Path, help="load the schedules from here instead of making them up")
    parser.add_argument("--hours", type=int, default=3)
    options = parser.parse_args()
    rows = fleet.load(options.file) if options.file else fleet.generate()
    start, env = datetime(2027, 1, 31, 23, 59, tzinfo=UTC), app_environment() | {"GITHUB_TOKEN": ""}
    with TemporaryDirectory() as folder, Rig(Path(folder), start=start, env=env) as rig:
        counts = counted_requests_by_hour(rig, rows, options.hours, every=STEP.total_seconds())
        print_figures(
            {
                "schedules, hours, runs": f"{len(rows):,}, {len(counts)}, {len(rig.runs()):,}",
                "tokens minted": len(rig.stand_in.minted_tokens),
                "counted requests in each hour": ", ".join(f"{count:,}" for count in counts),
                "most requests in a minute": most_in_a_minute(seen.at for seen in rig.stand_in.requests),
            }
        )


if __name__ == "__main__":
    main()
