"""Times `fsc generate-model`, start-up included, on 100,000 rows of 75 columns."""

import json
import random
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

ROWS, COLUMNS, REPEATS = 100_000, 75, 5


def make_row(chance: random.Random) -> dict[str, object]:
    """Five groups of 15 columns, two of them nested. A tenth of the values are null."""

    def group(prefix: str) -> dict[str, object]:
        moment = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=chance.randrange(10**7))
        values = {
            **{f"count_{n}": chance.randrange(10 ** (4 * n + 2)) for n in range(4)},
            **{f"price_{n}": round(chance.uniform(0, 10_000), n + 2) for n in range(3)},
            **{f"label_{n}": f"{chance.getrandbits(48):x}" for n in range(4)},
            "active": chance.random() < 0.5,
            "seen_at": moment.isoformat(),
            "day": moment.date().isoformat(),
            "tags": ["a", "b"],
        }
        return {prefix + key: None if chance.random() < 0.1 else value for key, value in values.items()}

    return {**group("a_"), **group("b_"), **group("c_"), "buyer": group(""), "seller": group("")}


def main() -> None:
    chance = random.Random(0)
    with TemporaryDirectory() as folder:
        file = Path(folder, "events.jsonl")
        with file.open("w") as lines:
            lines.writelines(json.dumps(make_row(chance)) + "\n" for _ in range(ROWS))
        command = [
            str(Path(sys.executable).with_name("fsc")),
            "generate-model",
            file.name,
            "--force",
            "--json",
        ]
        seconds = []
        for _ in range(REPEATS):
            start = time.perf_counter()
            output = subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout
            seconds.append(time.perf_counter() - start)
            assert len(json.loads(output)["columns"]) == COLUMNS
        size = file.stat().st_size / 1e6
    print(f"| input | median of {REPEATS} | slowest | goal |\n|---|---|---|---|")
    label = f"{ROWS:,} rows, {COLUMNS} columns, {size:.0f} MB"
    print(f"| {label} | {median(seconds):.2f} s | {max(seconds):.2f} s | 3 s |")


if __name__ == "__main__":
    main()
