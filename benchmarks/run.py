"""`make bench`: the figures of docs/benchmarks.md, in one run. Give it a quiet machine."""

import argparse
import os
import subprocess
import sys

USUAL = ["bursts", "reaction", "reaction --fleet", "at_rest", "commands", "generate_model"]
LONG = [
    "at_rest --scale 10",
    "commands --scale 10 --days 36",
    "soak --scale 10 --minutes 6 --faults 0",
    "soak",
    "memory",
    "upgrade",
    "upgrade --postgres",
    "dbt_load",
    "model_state",
    "dagster_pages",
    "native_start",
    "board",
    "board --scale 10 --days 36",
    "simulation",
    "budget",
    "quiet_week",
    "audit",
    "pull_request",
]
OFFLINE = {
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="add the long ones, which take over an hour")
    for benchmark in USUAL + (LONG if parser.parse_args().all else []):
        print(f"\n## {benchmark}", flush=True)
        command = [sys.executable, "-m", *f"benchmarks.{benchmark}".split()]
        subprocess.run(command, env=os.environ | OFFLINE, check=True)
