"""A week in which every run succeeds, on a simulated clock. It exits 1 if anybody is alerted."""

import argparse
import sys
from collections import Counter
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import fleet
from benchmarks.scheduler import print_figures
from fsc_orchestration.testing.github import FakeGitHub
from tests.health.watched import WatchedRig
from tests.health.webhook import Webhook
from tests.simulation.fleet import schedule_healthy_fleet

# The week holds the turn of a month.
_START = datetime(2027, 1, 28, 23, 59, tzinfo=UTC)
_TICK_SECONDS = 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--file", type=Path, help="load the schedules from here instead of making them up")
    file = parser.parse_args().file
    rows, stand_in = fleet.load(file) if file else fleet.generate(), partial(FakeGitHub, keep_requests=0)
    with (
        TemporaryDirectory() as folder,
        Webhook() as webhook,
        WatchedRig(Path(folder), start=_START, stand_in=stand_in, env={"FSC_ALERT_URLS": webhook.url}) as rig,
    ):
        schedule_healthy_fleet(rig, rows)
        for day in range(1, 8):
            rig.run_for(days=1, every=_TICK_SECONDS)
            print(f"day {day}: {len(webhook.titles)} alerts so far", file=sys.stderr)
        print_figures({"slots": dict(Counter(map(str, rig.states()))), "alerts": webhook.titles})
    sys.exit(1 if webhook.titles else 0)


if __name__ == "__main__":
    main()
