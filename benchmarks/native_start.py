"""From a native slot's instant until its first model is built: `fsc dev`, stock dagster-dbt, and dbt by hand.

Each side has parsed the project once before, and is stopped after the first model.
"""

import argparse
import json
import os
import subprocess
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.measure import pss_mib, wait_until
from benchmarks.peers import stock_dbt
from benchmarks.peers.stage import DEFINITIONS
from benchmarks.scheduler import print_figures
from fsc_orchestration.dbt.runner.slots import STANDBY_AHEAD
from tests.dbt.manifests import write_files
from tests.dbt.projects import write_project
from tests.product.harness import SCRIPTS, Product, selector, write_repo

MODELS = 600
_START_SCHEDULE = "mutation($it: ScheduleSelector!) { startSchedule(scheduleSelector: $it) { __typename } }"
_MARK = "first_model_built"
_NO_GITHUB = "http://127.0.0.1:9"


def write_models(folder):
    """Every model descends from the first, which leaves a file when it is built. Each has two tests."""
    project, tests = folder / "repo", [{"name": "id", "data_tests": ["unique", "not_null"]}]
    mark = f"""{{{{ config(post_hook="copy (select 1) to '{folder / _MARK}'") }}}}"""
    files = {f"models/m{n}.sql": f"select id from {{{{ ref('m{n // 2}') }}}}" for n in range(1, MODELS)}
    files["models/m0.sql"] = f"{mark} select 1 as id"
    files["models/tests.yml"] = json.dumps(
        {"models": [{"name": f"m{n}", "columns": tests} for n in range(MODELS)]}
    )
    write_project(project, files)
    return project


def seconds_to_first_model(folder, since):
    mark = folder / _MARK
    wait_until(mark.exists, "the first model", since - time.time() + 300)
    seconds = mark.stat().st_mtime - since
    mark.unlink()
    assert seconds > 0, "A model was built before its slot."
    return seconds


def coming_minutes(count, notice):
    """Return some whole minutes in a row. It waits until the first is the next, and `notice` seconds off."""
    first = (time.time() + notice) // 60 * 60 + 60
    sleep_until(first - 58)
    return [first + 60 * number for number in range(count)]


def sleep_until(timestamp):
    time.sleep(max(timestamp - time.time(), 0))


def by_hand(folder, verb):
    project = write_models(folder)
    subprocess.run([SCRIPTS / "dbt", "parse", "--quiet"], cwd=project, check=True)
    seconds, silent = [], {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    for _ in range(3):
        began = time.time()
        with subprocess.Popen([SCRIPTS / "dbt", verb], cwd=project, **silent) as dbt:
            try:
                seconds.append(seconds_to_first_model(folder, began))
            finally:
                dbt.kill()
    return seconds


def ours(folder, verb, count):
    """Return the seconds of the scheduled slots and of a manual one, and the MiB that a standby adds."""
    write_models(folder)
    write_repo(folder, f"workflow_name,workflow_schedule,dbt\ncore,* * * * *,{verb}\n")
    product, scheduled = Product(folder, _NO_GITHUB), []
    product.env.pop("START_GHA_TASKS")
    product.fsc("prepare")
    try:
        product.start()
        wait_until(lambda: product.sensor("fsc_dbt_native_runs", "dbt").get("ticks"), "the sensor", 120, 1)
        instants = coming_minutes(count, STANDBY_AHEAD.total_seconds())
        at_rest = pss_mib([product.process.pid])
        product.fsc("resume", "core")
        sleep_until(instants[0] - 3)
        standby_mib = pss_mib([product.process.pid]) - at_rest
        for instant in instants:
            scheduled.append(seconds_to_first_model(folder, instant))
            product.fsc("cancel", "core")
        product.fsc("pause", "core")
        asked_at = time.time()
        product.fsc("run", "core")
        return scheduled, seconds_to_first_model(folder, asked_at), standby_mib
    finally:
        product.stop()


def stock(folder, verb, count):
    programs, project = stock_dbt.install(), write_models(folder)
    subprocess.run([programs / "dbt", "parse", "--quiet"], cwd=project, check=True)
    # The harness waits for a location of this name.
    location = {"location_name": "scheduler", "relative_path": str(DEFINITIONS / "dagster_dbt_assets.py")}
    workspace = json.dumps({"load_from": [{"python_file": location}]})
    write_files(folder, {"workspace.yaml": workspace, "home/dagster.yaml": "telemetry: {enabled: false}"})
    env = {"BENCH_PROJECT": str(project), "BENCH_VERB": verb}
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    product, seconds = Product(folder, DAGSTER_HOME=str(folder / "home"), PATH=path, **env), []
    try:
        product.start(programs / "dagster", "dev")
        instants = coming_minutes(count, notice=10)
        product.graphql(_START_SCHEDULE, it=selector(scheduleName="all_models_schedule"))
        for instant in instants:
            seconds.append(seconds_to_first_model(folder, instant))
            product.terminate(product.dagster_runs()[-1]["id"])
        return seconds
    finally:
        product.stop()


def _shown(seconds):
    return f"{median(seconds):.2f} s" + (
        f" ({min(seconds):.2f} to {max(seconds):.2f})" if seconds[1:] else ""
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, default=1, help="each further one takes two more minutes")
    parser.add_argument("--verb", choices=["run", "build"], default="run")
    options = parser.parse_args()
    os.environ |= {"DO_NOT_TRACK": "1", "DAGSTER_DISABLE_TELEMETRY": "1"}
    stock_dbt.install()
    with TemporaryDirectory(prefix="fsc-native-") as name:
        hand = by_hand(Path(name, "hand"), options.verb)
        scheduled, manual, standby_mib = ours(Path(name, "ours"), options.verb, options.slots)
        peer = stock(Path(name, "stock"), options.verb, options.slots)
    print_figures(
        {
            "ours, a scheduled slot": _shown(scheduled),
            "ours, `fsc run`": _shown([manual]),
            "stock dagster-dbt, a scheduled run": _shown(peer),
            f"`dbt {options.verb}` by hand": _shown(hand),
            "ours as a share of stock": f"{median(scheduled) / median(peer):.2f}",
            "ours as a share of by hand": f"{median(scheduled) / median(hand):.2f}",
            "a standby's memory (PSS)": f"{standby_mib:.0f} MiB",
        }
    )


if __name__ == "__main__":
    main()
