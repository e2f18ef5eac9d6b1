"""Loading a fleet's manifests: our `dbt` code location beside stock `@dbt_assets`.

Each load is a new process that imports, builds and loads the definitions, as a code server does.
The stock side runs this file on an older Python without our package, which only functions may import.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.dbt_fleet import MANIFEST, MODELS, TESTS, write_manifests
from benchmarks.peers import stock_dbt

NATIVE_ROWS = 40


def load_ours() -> Any:
    from fsc_orchestration.defs.dbt.definitions import defs

    return defs


def load_stock() -> Any:
    """Stock keys collide across repos, so it is given the usual remedy: a prefix for each."""
    from dagster import AssetKey, Definitions
    from dagster_dbt import DagsterDbtTranslator, dbt_assets

    def assets_of(folder: Path) -> Any:
        name = folder.name.replace("-", "_")

        class Prefixed(DagsterDbtTranslator):
            def get_asset_key(self, dbt_resource_props: Mapping[str, Any]) -> AssetKey:
                return super().get_asset_key(dbt_resource_props).with_prefix(name)

        return dbt_assets(manifest=folder / MANIFEST, name=name, dagster_dbt_translator=Prefixed())(
            lambda context: None
        )

    fleet = Path(os.environ["FSC_CONFIG"]).parent
    folders = (folder for folder in sorted(fleet.iterdir()) if (folder / MANIFEST).exists())
    return Definitions(assets=[assets_of(folder) for folder in folders]).get_repository_def()


def load_here(side: str) -> None:
    repository = {"ours": load_ours, "stock": load_stock}[side]()
    repository.load_all_definitions()
    graph, used = repository.asset_graph, resource.getrusage(resource.RUSAGE_SELF)
    figures = {
        "assets": len(graph.get_all_asset_keys()),
        "checks": len(graph.asset_check_keys),
        "cpu": used.ru_utime + used.ru_stime,
        "mib": used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
    }
    print(json.dumps(figures), flush=True)
    os._exit(0)  # A code server does not end, so its teardown is not counted.


def measure(side: str, config_file: Path, times: int) -> dict[str, float]:
    env = {name: value for name, value in os.environ.items() if not name.startswith(("FSC_", "GITHUB_"))}
    env |= {"FSC_CONFIG": str(config_file), "DAGSTER_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}
    python = stock_dbt.install() / "python" if side == "stock" else sys.executable
    runs = []
    for _ in range(times):
        began = time.perf_counter()
        printed = subprocess.check_output([python, "-m", "benchmarks.dbt_load", "--side", side], env=env)
        runs.append(json.loads(printed) | {"seconds": time.perf_counter() - began})
    return sorted(runs, key=lambda run: run["seconds"])[len(runs) // 2]


def add_native_rows(config_file: Path, repos: int) -> None:
    """Spread NATIVE_ROWS rows over the first `repos` repos."""
    from fsc_orchestration.config import load_config
    from fsc_orchestration.ledger import stored_schedules
    from fsc_orchestration.ledger.database import open_ledger
    from fsc_orchestration.schedules.model import Schedule, Trigger

    config = load_config(config_file, {})
    rows = [
        Schedule(
            repo=config.repos[number % repos].name,
            workflow=f"native_{number}",
            triggers=(Trigger(cron="0 * * * *", dbt=f"build -s tag:every_{number % 4 + 1}h"),),
        )
        for number in range(NATIVE_ROWS)
    ]
    with closing(open_ledger(config)) as ledger, ledger.write() as db:
        stored_schedules.remove(db, stored_schedules.entries(db))
        stored_schedules.add(db, rows)


def compare(folder: Path, repos: int, models: int, tests: int, times: int) -> None:
    names = [f"repo{number:03}" for number in range(repos)]
    write_manifests([folder / name for name in names], models, tests)
    config_file = folder / "fsc.toml"
    config_file.write_text("".join(f'[[repo]]\nname = "acme/{name}"\npath = "{name}"\n' for name in names))
    rows = {
        "stock `@dbt_assets`": measure("stock", config_file, times),
        "ours, first load": measure("ours", config_file, 1),
        "ours, warm": measure("ours", config_file, times),
    }
    for count, where in ((1, "one repo"), (min(repos, NATIVE_ROWS), "a repo each")):
        add_native_rows(config_file, count)
        rows[f"ours, warm, {NATIVE_ROWS} native rows in {where}"] = measure("ours", config_file, times)
    stock = next(iter(rows.values()))
    print(f"{models:,} models and {tests:,} tests in {repos} repos\n")
    print("| load | assets | checks | seconds | CPU seconds | peak MiB | speed-up | share of memory |")
    print("|---|---|---|---|---|---|---|---|")
    for name, row in rows.items():
        share = row["mib"] / stock["mib"]
        print(
            f"| {name} | {row['assets']:,} | {row['checks']:,} | {row['seconds']:.1f} | {row['cpu']:.1f}"
            f" | {row['mib']:,.0f} | {stock['seconds'] / row['seconds']:.1f} | {share:.2f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repos", type=int, default=40)
    parser.add_argument("--models", type=int, default=MODELS)
    parser.add_argument("--tests", type=int, default=TESTS)
    parser.add_argument("--times", type=int, default=3, help="loads of each kind; the median is shown")
    parser.add_argument("--side", choices=["ours", "stock"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        load_here(options.side)
    with TemporaryDirectory(prefix="fsc-dbt-load-") as folder:
        compare(Path(folder), options.repos, options.models, options.tests, options.times)


if __name__ == "__main__":
    main()
