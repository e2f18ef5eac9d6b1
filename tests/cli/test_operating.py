"""`fsc pause`, `resume`, `run`, `cancel`, `history` and `dev`, with Dagster down."""

import json
import math
import socket
from datetime import timedelta

import pytest

from fsc_orchestration.config import load_config
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger import pauses, system_state
from fsc_orchestration.ledger.address import leave_address
from fsc_orchestration.ledger.database import open_ledger
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.schedules.names import select
from fsc_orchestration.testing.github import FakeGitHub, Outcome, serve
from fsc_orchestration.times import utc_now
from tests.product.harness import Product, write_repo
from tests.servers import free_port

REPO = "acme/models"
CORE, TESTS = Key("acme/polygon", "dbt_core"), Key("acme/polygon", "dbt_tests")
OTHER_CORE, ODD = Key("acme/near", "dbt_core"), Key("beta/sui", "load[1]")
KNOWN = [CORE, TESTS, OTHER_CORE, ODD]


@pytest.mark.parametrize(
    ("name", "keys", "scopes"),
    [
        ("dbt_tests", [TESTS], ["acme/polygon/dbt_tests"]),
        (" dbt_tests.yaml ", [TESTS], ["acme/polygon/dbt_tests"]),
        ("near/dbt_core", [OTHER_CORE], ["acme/near/dbt_core"]),
        ("acme/near/dbt_core.yml", [OTHER_CORE], ["acme/near/dbt_core"]),
        ("polygon", [CORE, TESTS], ["acme/polygon/*"]),
        ("acme/polygon/", [CORE, TESTS], ["acme/polygon/*"]),
        ("polygon/*", [CORE, TESTS], ["*/polygon/*"]),
        ("*/dbt_core", [OTHER_CORE, CORE], ["*/*/dbt_core"]),
        ("acme/*", [OTHER_CORE, CORE, TESTS], ["acme/*/*"]),
        ("*", sorted(KNOWN), ["*/*/*"]),
        ("load[1]", [ODD], ["beta/sui/load[[]1]"]),
    ],
)
def test_a_name_selects(name, keys, scopes):
    assert select([name], KNOWN) == (scopes, keys)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dbt_core", "has 2 meanings"),
        ("DBT_Test", "Did you mean dbt_tests?"),
        ("polygn/dbt_core", "Did you mean polygon/dbt_core?"),
        ("", "fsc status"),
        ("a/b/c/d", "fsc status"),
    ],
)
def test_a_name_that_is_ambiguous_or_unknown_is_refused(name, message):
    with pytest.raises(UserError) as error:
        select([name], KNOWN)

    assert message in str(error.value)


@pytest.fixture
def github():
    github = FakeGitHub()
    github.add_repo(REPO)
    github.add_workflow(REPO, "green.yml", script=Outcome(duration=1))
    github.add_workflow(REPO, "red.yml", script=Outcome("failure", duration=0))
    github.add_workflow(REPO, "endless.yml", script=Outcome(duration=math.inf))
    return github


@pytest.fixture
def product(github, tmp_path):
    names = ("green", "red", "endless", "gone")
    write_repo(tmp_path, "workflow_name,workflow_schedule\n" + "".join(f"{n},0 * * * *\n" for n in names))
    with serve(github) as api_url:
        yield Product(tmp_path, api_url, LOGNAME="on-call")


def position(product, workflow, after=timedelta(0)):
    with open_ledger(load_config(product.folder / "fsc.toml", product.env)).read() as db:
        return pauses.read(db).position(Key(REPO, workflow), utc_now() + after)


def test_a_pause_records_who_and_why_and_runs_out(product):
    product.fsc("resume", "*")
    product.fsc("pause", "green", "--for", "2h", "--note", "big merge")

    pause = position(product, "green")
    assert (pause.is_on, pause.made_by, pause.note) == (False, "on-call", "big merge")
    assert position(product, "red").is_on
    assert position(product, "green", after=timedelta(hours=2)).is_on


def test_pause_can_wait_for_open_runs(product, github):
    note_a_scheduler(product)
    product.fsc("run", "green")
    product.fsc("pause", "models", "--wait")

    assert [slot["state"] for slot in product.history()] == ["succeeded"]


def note_a_scheduler(product, **env):
    config = load_config(product.folder / "fsc.toml", product.env | env)
    with open_ledger(config).write() as db:
        system_state.save_heartbeat(db, "dispatch", system_state.Heartbeat(utc_now()))
    assert leave_address(config)
    return config


def test_on_a_ledger_that_no_scheduler_has_used_a_pause_says_so_and_waiting_fails(product):
    done = product.fsc("pause", "green", "--wait", check=False)

    assert (done.returncode, "Nothing is running" in done.stdout) == (1, False)
    assert "No scheduler has used this ledger" in done.stderr
    assert position(product, "green").made_by == "on-call"


def test_a_shell_without_the_services_home_finds_its_ledger(product, tmp_path):
    service = note_a_scheduler(product, FSC_HOME=str(tmp_path / "var"))
    product.env.pop("FSC_HOME", None)

    assert product.fsc("pause", "green", "--wait").stderr == ""
    with open_ledger(service).read() as db:
        assert len(pauses.read(db).live(utc_now())) == 1
    assert not (tmp_path / ".fsc/ledger.db").exists()


def test_a_second_scheduler_neither_starts_on_a_stray_ledger_nor_takes_the_address(product, tmp_path):
    service = note_a_scheduler(product, FSC_HOME=str(tmp_path / "var"))
    note_a_scheduler(product, FSC_HOME=str(tmp_path / "trial"))
    product.env.pop("FSC_HOME", None)
    done = product.fsc("dev", "--port", str(free_port()), check=False)

    assert (done.returncode, f"on another ledger ({service.home})" in done.stderr) == (1, True)
    assert not (tmp_path / ".fsc/ledger.db").exists()


def test_a_shell_is_pointed_to_the_services_database_without_its_password(product, tmp_path):
    url = "postgresql://fsc:hunter2@127.0.0.1:9/prod?sslpassword=hunter2"
    leave_address(load_config(tmp_path / "fsc.toml", product.env | {"FSC_DATABASE_URL": url}))
    done = product.fsc("pause", "green", check=False)

    assert (done.returncode, "PostgreSQL database prod" in done.stderr) == (1, True)
    assert "hunter2" not in (tmp_path / ".fsc/service.json").read_text()


def test_resuming_a_pause_that_has_run_out_is_no_cut_over(product):
    product.fsc("resume", "green")
    product.fsc("pause", "*", "--for", "0.001s")

    assert "Never started, and so still off: 3 schedules" in product.fsc("resume", "*").stdout
    assert "Started 3 schedules for the first time" in product.fsc("resume", "*").stdout


def test_a_resume_lists_the_narrower_pauses_that_stay(product):
    product.fsc("resume", "*")
    product.fsc("pause", "green", "--note", "do not resume")
    product.fsc("pause", "ACME/Models")
    said = product.fsc("resume", "models").stdout

    assert "Resumed 3 schedules.\nStill paused: acme/models/green. Paused by on-call" in said
    assert position(product, "green").note == "do not resume"
    assert "Resumed acme/models/green." in product.fsc("resume", "models", "--all").stdout


def test_a_scheduler_without_the_start_variable_refuses_a_ledger_that_ran_with_it(product):
    with open_ledger(note_a_scheduler(product)).write() as db:
        pauses.record_start_variable(db, True, utc_now())
    product.env.pop("START_GHA_TASKS", None)

    assert "neither true nor false" in product.fsc("dev", "--port", str(product.port), check=False).stderr
    assert position(product, "green").is_on


def test_run_takes_the_usual_row_shows_it_and_passes_over_disabled_ones(product, github, tmp_path):
    github.add_workflow(REPO, "load.yml", inputs={"mode": {}})
    (tmp_path / "repo/data/github_actions__workflows.csv").write_text(
        "workflow_name,workflow_schedule,inputs,enabled\n"
        "load,0 3 * * 0,mode=full,\nload,0 * * * *,mode=new,\ngreen,0 * * * *,,false\n"
    )
    said = product.fsc("run", "models").stderr
    product.fsc("run", "load", "--row", "1")
    product.fsc("run", "green")

    assert "with mode=new. That is row 2 of its 2" in said
    assert "Left out, because enabled is false: acme/models/green" in said
    assert [run.inputs for run in github.runs()] == [{"mode": "new"}, {"mode": "full"}, {}]


def test_running_a_repo_leaves_an_after_workflow_to_its_upstream(product, github, tmp_path):
    (tmp_path / "repo/data/github_actions__workflows.csv").write_text(
        "workflow_name,workflow_schedule,after\ngreen,0 * * * *,\nred,,green\n"
    )
    product.fsc("resume", "models")

    assert "workflows succeed: acme/models/red." in product.fsc("run", "models").stderr
    assert [slot["workflow"] for slot in product.history() if slot["cause"] == "manual"] == ["green"]


@pytest.mark.parametrize(
    ("workflow", "state", "exit_code"),
    [("green", "succeeded", 0), ("red", "failed", 1), ("gone", "refused", 1)],
)
def test_run_with_wait_ends_as_the_run_ends(product, workflow, state, exit_code):
    done = product.fsc("run", workflow, "--wait", "--json", check=False)

    assert (done.returncode, json.loads(done.stdout)[0]["state"]) == (exit_code, state)
    assert "Started by on-call" in product.fsc("history", workflow).stdout


def test_cancel_stops_the_run_on_github(product, github):
    product.fsc("run", "endless")

    assert "Cancelled by on-call" in product.fsc("cancel", "endless").stdout
    assert [run.conclusion for run in github.runs()] == ["cancelled"]


def test_run_without_credentials_records_nothing(product):
    product.env["GITHUB_TOKEN"] = ""

    assert "GITHUB_TOKEN" in product.fsc("run", "green", check=False).stderr
    assert product.history() == []


def test_a_run_that_cannot_be_sent_is_not_left_to_surprise_anyone(product):
    product.env["GITHUB_API_URL"] = "http://127.0.0.1:9"

    assert product.fsc("run", "green", check=False).returncode == 1
    assert [slot["state"] for slot in product.history()] == ["cancelled"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pause", "gren"], "Did you mean green?"),
        (["pause", "green", "--for", "2"], "not a duration"),
        (["history", "--from", "noon"], "not a time"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(product, arguments, message):
    done = product.fsc(*arguments, check=False)

    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert message in done.stderr


def test_dev_says_when_its_port_is_taken(product):
    with socket.create_server(("127.0.0.1", product.port)):
        assert "--port" in product.fsc("dev", "--port", str(product.port), check=False).stderr


def test_serve_never_falls_back_to_the_demo(tmp_path):
    assert "no fsc.toml" in Product(tmp_path).fsc("serve", check=False).stderr
    assert not (tmp_path / ".fsc").exists()
