"""How long the pull-request job of docs/schedules.md takes in an empty environment, with no cache."""

import os
import re
import subprocess
import time
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import fleet

PROJECT = Path(__file__).parents[1]


def main():
    steps = re.findall(r"- run: (.*)", (PROJECT / "docs/schedules.md").read_text())
    rows = fleet.generate()
    with TemporaryDirectory() as name:
        folder = Path(name)
        fleet.write_fleet(rows, folder)
        venv.create(folder / "venv", with_pip=True)
        env = os.environ | {"PATH": f"{folder / 'venv/bin'}:{os.environ['PATH']}", "PIP_NO_CACHE_DIR": "1"}
        began = time.perf_counter()
        for step in steps:
            command = [
                f"git+{PROJECT.as_uri()}" if word.startswith("git+") else word for word in step.split()
            ]
            subprocess.run(
                command, cwd=folder / rows[0].repo.split("/")[1], env=env, check=True, capture_output=True
            )
        seconds = time.perf_counter() - began
        packages = len(list(folder.glob("venv/lib/*/site-packages/*.dist-info")))
    print("\n| measure | figure |\n|---|---|")
    print(f"| packages, with pip's own | {packages} |")
    print(f"| time | {seconds:.1f} s |")


if __name__ == "__main__":
    main()
