"""A CSV edited while slots come due, under `fsc dev` and in a stock instance with our workspace.yaml."""

import math
import re
import shutil
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

import psutil
import pytest

from fsc_orchestration.testing.github import Outcome, serve
from fsc_orchestration.times import utc_now
from tests.product.harness import CSV, SCRIPTS, Product, eventually, fake_github, write_repo

CHECKOUT = Path(__file__).parents[2]
ROWS = "workflow_name,workflow_schedule\nsteady,* * * * *\nendless,0 0 29 2 *\n"


@pytest.mark.parametrize("program", ["fsc", "dagster"])
def test_a_reload_shows_the_new_row_and_spares_slots_and_open_runs(tmp_path, program):
    write_repo(tmp_path, ROWS)
    shutil.copy(CHECKOUT / "workspace.yaml", tmp_path)
    short, endless = Outcome(duration=1), Outcome(duration=math.inf)
    github = fake_github({"steady": short, "added": short, "endless": endless})

    with serve(github) as api_url, Product(tmp_path, api_url).running(SCRIPTS / program, "dev") as product:
        launched = product.launch("models__endless")
        eventually(lambda: github.runs("acme/models", "endless.yml"))
        (tmp_path / "repo" / CSV).write_text(f"{ROWS}added,* * * * *\n")

        eventually(lambda: "models__added" in product.schedules())
        reloaded_at = utc_now()
        assert product.status_of(launched) == "STARTED"
        assert product.terminate(launched) == "TerminateRunSuccess"
        eventually(lambda: github.runs("acme/models", "endless.yml")[0].conclusion == "cancelled")

        eventually(
            lambda: any(run.created_at > reloaded_at for run in github.runs("acme/models", "steady.yml"))
        )
        product.fsc("pause", "steady", "--wait")
        slots = [slot for slot in product.history("steady") if slot["state"] != "paused"]
        [shown, *_] = eventually(lambda: product.dagster_runs("models__added", statuses=["SUCCESS"]))
        assert product.loaded_locations() == {"scheduler", "dbt"}
        if program == "fsc":
            first = int(re.findall(r"scheduler code server is process (\d+)", product.log.read_text())[0])
            eventually(lambda: not psutil.pid_exists(first))
            assert "starts again" not in product.log.read_text()

    due_times = [datetime.fromisoformat(slot["due_at"]) for slot in slots]
    assert all(later - earlier == timedelta(minutes=1) for earlier, later in pairwise(due_times))
    assert [slot["run_id"] for slot in slots] == [run.id for run in github.runs("acme/models", "steady.yml")]
    assert shown["tags"]["dagster/fsc_link"].endswith(str(github.runs("acme/models", "added.yml")[0].id))
