"""`fsc status` and `fsc metrics`, as real processes."""

import json
import subprocess
import sys
from datetime import timedelta

import pytest
import requests
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from fsc_orchestration.testing.github import Outcome
from fsc_orchestration.times import utc_now
from tests.health.watched import WatchedRig
from tests.schedules.repos import fsc

NOTE = "[red]backfill\x1b[2J"


def run_a_little(folder, *, failing, quiet=False):
    (folder / "fsc.toml").write_text('[[repo]]\nname = "acme/models"\npath = "acme/models"\n')
    now, names = utc_now(), ("a_good", "b_paused", "z_last")
    with WatchedRig(folder, start=now.replace(second=30, microsecond=0) - timedelta(minutes=10)) as rig:
        rig.schedule(*(f"{name},* * * * *" for name in names))
        rig.workflow("z_last").script = lambda run, _: Outcome(
            "failure" if failing and run > 1 else "success"
        )
        rig.flip("*/b_paused", on=False, note=NOTE)
        rig.run_for(minutes=2)
        # The commands read the real clock. From here on, nothing comes due.
        rig.schedule(*(f"{name},0 0 1 {(now.month + 5) % 12 + 1} *" for name in names))
        rig.clock.now = rig.clock() if quiet else utc_now() + timedelta(seconds=100)
        rig.tick()


@pytest.fixture
def failing(tmp_path):
    run_a_little(tmp_path, failing=True)
    return tmp_path


def samples(text):
    families = text_string_to_metric_families(text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_status_puts_the_worst_first_with_its_strip_link_and_the_pause_note(failing):
    result = fsc(failing, "status", "--all")

    worst, *rest = [line for line in result.stdout.splitlines() if line.startswith("acme/")]
    assert result.returncode == 1
    assert worst.split()[:3] == ["acme/models/z_last", "failed", "+x"]
    assert "/actions/runs/" in worst
    assert any(" -- " in line and "[red]backfill" in line for line in rest)
    assert "\x1b" not in result.stdout


@pytest.mark.parametrize(("name", "code"), [("a_good", 0), ("z_last", 1)])
def test_status_of_one_workflow_goes_by_that_one_alone(failing, name, code):
    result = fsc(failing, "status", name, "--json")

    [schedule] = json.loads(result.stdout)["schedules"]
    assert schedule["workflow"] == name
    assert [trouble["condition"] for trouble in schedule["findings"]] == ["failed"] * code
    assert result.returncode == code


@pytest.mark.parametrize(("quiet", "code"), [(False, 0), (True, 1)])
def test_status_fails_when_the_daemon_has_gone_quiet(tmp_path, quiet, code):
    run_a_little(tmp_path, failing=False, quiet=quiet)

    result = fsc(tmp_path, "status", "--json")

    state = json.loads(result.stdout)
    assert (result.returncode, state["healthy"], len(state["schedules"])) == (code, not code, 3)
    assert ["has been quiet since" in problem for problem in state["problems"]] == [True] * code


def test_status_before_the_first_start_lists_the_schedules_and_says_so(tmp_path):
    (tmp_path / "fsc.toml").write_text('[[repo]]\nname = "acme/models"\npath = "."\n')
    (tmp_path / "data").mkdir()
    (tmp_path / "data/github_actions__workflows.csv").write_text(
        "workflow_name,workflow_schedule\na,0 * * * *"
    )

    result = fsc(tmp_path, "status", "--all")

    assert result.returncode == 1
    assert "The scheduler has never run." in result.stdout
    assert "acme/models/a" in result.stdout


def test_metrics_give_lag_outcomes_incidents_and_budget(failing):
    found = samples(fsc(failing, "metrics").stdout)

    assert (found["fsc_slots_last_day", "succeeded"], found["fsc_slots_last_day", "failed"]) == (3, 1)
    assert (found["fsc_healthy",], found["fsc_incidents_open",], found["fsc_sensor_up", "dispatch"]) == (
        0,
        1,
        1,
    )
    assert found["fsc_dispatch_lag_seconds", "0.99"] == 0
    assert 0 < found["fsc_github_budget_remaining",] < found["fsc_github_budget_limit",] == 5000


def test_metrics_can_be_scraped(failing):
    command = [
        sys.executable,
        "-c",
        "from fsc_orchestration.cli.main import main; main()",
        "metrics",
        "--port=0",
    ]
    with subprocess.Popen(command, cwd=failing, stdout=subprocess.PIPE, text=True) as server:
        try:
            response = requests.get(
                server.stdout.readline().split()[-1],
                headers={"Accept": "application/openmetrics-text"},
                timeout=60,
            )
        finally:
            server.terminate()

    assert response.headers["content-type"].startswith("application/openmetrics-text")
    assert samples(response.text)["fsc_incidents_open",] == 1


def test_reading_commands_import_nothing_heavy():
    code = "import sys, fsc_orchestration.cli.status, fsc_orchestration.cli.metrics; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()

    assert not {"github", "apprise", "requests", "dagster", "pandas", "alembic"} & set(loaded)
