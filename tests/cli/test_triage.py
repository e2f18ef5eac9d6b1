"""What an operator reads first: `fsc status`, `history`, `logs` and `plan`, as real processes."""

import json
import math
from datetime import timedelta

import pytest

from fsc_orchestration.ledger.model import Diagnosis
from fsc_orchestration.testing.github import Outcome, serve
from fsc_orchestration.times import utc_now
from tests.health.watched import WatchedRig
from tests.schedules.repos import fsc

LOG = """\
##[group]Run pip install dbt-snowflake
Successfully installed dbt-core
##[group]Run dbt build
\x1b[31mDatabase Error in model orders\x1b[0m: correct-horse-battery was refused
##[error]Process completed with exit code 1.
Post job cleanup.
Cleaning up orphan processes"""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder, start = tmp_path_factory.mktemp("fleet"), utc_now().replace(second=30, microsecond=0)
    repos = ("acme/models", "acme/quiet")
    (folder / "fsc.toml").write_text("".join(f'[[repo]]\nname = "{r}"\npath = "{r}"\n' for r in repos))
    with WatchedRig(folder, start=start - timedelta(minutes=10)) as rig:
        cron = f"{(start.minute - 9) % 60} * * * *"
        rig.diagnosis = Diagnosis(step="Run dbt", error="Database Error in model orders")
        rig.schedule(f"red,{cron},", f"again,{cron},1", f"long,{cron},", f"held,{cron},", columns="retries")
        rig.schedule(*(f"job{n},{cron}" for n in range(30)), repo="acme/quiet")
        rig.workflow("red").script = Outcome("failure", log=LOG)
        rig.workflow("again").script = lambda run, attempt: Outcome("failure" if attempt == 1 else "success")
        rig.workflow("long").script = Outcome(duration=math.inf)
        rig.flip("acme/models/held", on=False, note="big merge")
        rig.run_for(minutes=3)
        rig.clock.now = utc_now() + timedelta(seconds=100)
        rig.tick()
        with serve(rig.stand_in) as url:
            env = {"GITHUB_API_URL": url, "GITHUB_TOKEN": "ghp_rig", "DBT_PASSWORD": "correct-horse-battery"}
            yield lambda *words, **more: fsc(folder, *words, **env, **more)


def test_status_leads_with_what_is_wrong_and_sums_up_the_rest(fleet):
    said = fleet("status").stdout
    parts = ("acme/models/red  failed", "Error: Database Error", "models/long", "big merge", "30 ok")

    places = [said.index(part) for part in parts]
    assert places == sorted(places)
    assert "job7" not in said
    assert "job7" in fleet("status", "--all").stdout


@pytest.mark.parametrize(
    ("words", "workflows"),
    [(["--state", "Failed, paused"], {"red", "held"}), (["models", "--state", "open"], {"long"})],
)
def test_history_filters_by_state(fleet, words, workflows):
    assert {slot["workflow"] for slot in json.loads(fleet("history", *words, "--json").stdout)} == workflows


def test_history_names_the_states_when_given_another(fleet):
    assert "too_late" in fleet("history", "--state", "broken").stderr


def test_history_shows_each_attempt_and_who_paused(fleet):
    [slot] = json.loads(fleet("history", "again", "--json").stdout)
    said = fleet("history", "models").stdout

    assert [(each["attempt"], each["conclusion"]) for each in slot["earlier_attempts"]] == [(1, "failure")]
    assert "/attempts/1" in said
    assert "Paused by tester: big merge" in said
    assert "big merge" not in fleet("history", "quiet", "--pauses").stdout


def test_logs_gives_the_failing_step_without_secrets(fleet):
    said = fleet("logs", "red").stdout

    assert "Database Error in model orders: *** was refused" in said
    assert [word for word in ("pip install", "orphan", "\x1b") if word in said] == []
    assert "pip install" in fleet("logs", "red", "--all").stdout


@pytest.mark.parametrize(("name", "message"), [("held", "no finished run"), ("quiet", "has 30 workflows")])
def test_logs_says_why_there_is_none(fleet, name, message):
    assert message in fleet("logs", name).stderr


def test_plan_takes_names_and_gives_peaks(fleet):
    planned = json.loads(fleet("plan", "red", "quiet/job1", "--json").stdout)
    peaks = json.loads(fleet("plan", "--peaks", "--json").stdout)

    assert (len(planned), {slot["workflow"] for slot in planned}) == (48, {"red", "job1"})
    assert [peak["slots"] for peak in peaks] == [34] * 10


@pytest.mark.parametrize(
    ("typed", "offered"), [("r", ["red"]), ("q", ["quiet"]), ("models/l", ["models/long"])]
)
def test_the_shell_is_offered_names(fleet, typed, offered):
    asked = fleet(_FSC_COMPLETE="complete_bash", COMP_WORDS=f"fsc pause {typed}", COMP_CWORD="2")

    assert asked.stdout.split() == offered


def test_logs_prefers_the_rare_row_that_failed_to_the_frequent_one_that_passed(tmp_path):
    (tmp_path / "fsc.toml").write_text('[[repo]]\nname = "acme/models"\npath = "acme/models"\n')
    with WatchedRig(tmp_path) as rig:
        rows = "load,0 10 * * *,mode=full", "load,2 * * * *,mode=new"
        script = lambda run, attempt: Outcome("failure", log=LOG) if run == 1 else Outcome()  # noqa: E731
        rig.schedule(*rows, columns="inputs", inputs={"mode": {}}, script=script)
        rig.run_until("10:03")
        with serve(rig.stand_in) as url:
            done = fsc(tmp_path, "logs", "load", GITHUB_API_URL=url, GITHUB_TOKEN="ghp_rig")

    assert ("with mode=full" in done.stderr, "Database Error" in done.stdout) == (True, True)
