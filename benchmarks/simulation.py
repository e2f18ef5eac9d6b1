"""Two schedulers, one ledger, and everything going wrong: is any slot doubled, lost or without a reason?

It is seeded, and exits 1 on any fault.
"""

import argparse
import sys
from collections import Counter
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.simulation.audit import FAULTS, audit
from tests.simulation.storm import Storm

_MINUTES, _WORKFLOWS_PER_REPO = 96, 24


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, default=100_000, help="go on until there are this many")
    parser.add_argument("--seed", type=int, default=0, help="the first storm's seed")
    options = parser.parse_args()
    totals, states, events = Counter(), Counter(), Counter()
    faults = Counter(dict.fromkeys(FAULTS, 0))
    for seed in count(options.seed):
        with TemporaryDirectory() as folder:
            storm = Storm(Path(folder), seed, _WORKFLOWS_PER_REPO)
            with storm.rig:
                storm.blow(_MINUTES)
                slots, found = audit(storm)
        for fault, culprits in found.items():
            faults[fault] += len(culprits)
            print(f"seed {seed}: {len(culprits)} {fault}, such as {culprits[0]}", file=sys.stderr)
        totals.update(
            {
                "storms": 1,
                "slots": len(slots),
                "runs": sum(map(len, storm.made.values())),
                "unclear replies": sum(slot.unclear_replies for slot in slots),
                "crashes": storm.crashes.total(),
            }
        )
        states.update(f"slots that ended {slot.state}" for slot in slots)
        events.update(storm.events)
        print(f"seed {seed}: {totals['slots']:,} slots so far", file=sys.stderr)
        if totals["slots"] >= options.slots:
            break
    print("| measure | count |\n|---|---|")
    for name, number in (*totals.items(), *faults.items(), *states.most_common(), *sorted(events.items())):
        print(f"| {name} | {number:,} |")
    sys.exit(1 if faults.total() else 0)


if __name__ == "__main__":
    main()
