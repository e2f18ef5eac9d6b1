"""Two schedulers, one ledger, and everything going wrong: is any slot doubled, lost or without a reason?

It is seeded, and exits 1 on any fault.
"""

import argparse
import sys
from collections import Counter
from functools import partial
from multiprocessing import Pool
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.simulation.audit import FAULTS, audit
from tests.simulation.storm import Storm

_MINUTES, _WORKFLOWS_PER_REPO = 96, 24


def _one_storm(folder: Path, seed: int) -> tuple[Counter, Counter, Counter, Counter]:
    with TemporaryDirectory(dir=folder) as own:
        storm = Storm(Path(own), seed, _WORKFLOWS_PER_REPO)
        with storm.rig:
            storm.blow(_MINUTES)
            slots, found = audit(storm)
    for fault, culprits in found.items():
        print(f"seed {seed}: {len(culprits)} {fault}, such as {culprits[0]}", file=sys.stderr)
    totals = {
        "storms": 1,
        "slots": len(slots),
        "runs": sum(map(len, storm.made.values())),
        "unclear replies": sum(slot.unclear_replies for slot in slots),
        "scheduler crashes": storm.crashes.total(),
    }
    faults = {fault: len(found.get(fault, ())) for fault in FAULTS}
    return Counter(totals), Counter(faults), Counter(f"ended {slot.state}" for slot in slots), storm.events


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, default=100_000, help="go on until there are this many")
    parser.add_argument("--seed", type=int, default=0, help="the first storm's seed")
    parser.add_argument("--jobs", type=int, default=2, help="storms at once; the counts do not depend on it")
    options = parser.parse_args()
    totals, faults, states, events = sums = [Counter() for _ in range(4)]
    seeds = range(options.seed, options.seed + options.slots // 1000 + 1)
    with TemporaryDirectory() as folder, Pool(options.jobs) as pool:
        for counts in pool.imap(partial(_one_storm, Path(folder)), seeds):
            for running, new in zip(sums, counts, strict=True):
                running.update(new)
            print(f"{totals['slots']:,} slots so far", file=sys.stderr)
            if totals["slots"] >= options.slots:
                break
    print("| measure | count |\n|---|---|")
    for name, number in (*totals.items(), *faults.items(), *states.most_common(), *sorted(events.items())):
        print(f"| {name} | {number:,} |")
    sys.exit(1 if faults.total() else 0)


if __name__ == "__main__":
    main()
