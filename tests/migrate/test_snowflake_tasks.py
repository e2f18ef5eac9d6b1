import csv
import json

import pytest

from fsc_orchestration.errors import UserError
from fsc_orchestration.migrate.snowflake_tasks import read_tasks
from fsc_orchestration.schedules.model import Trigger
from tests.migrate.migrating import call, export, export_text, migrate, snapshot, task
from tests.schedules.repos import DISPATCHABLE, HEADER, NEW_CSV, SEED, crons, fsc, make_repo, read, write

LOAD = '"PROD"."GITHUB_ACTIONS"."TRIGGER_LOAD"'
CLEAN = export_text(task(cron="5,35 * * * * America/Chicago"))


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "models", None, {"load.yml": DISPATCHABLE, "report.yml": DISPATCHABLE})


def statements(repo, script):
    file = repo / f"{script}_tasks.sql"
    return [line.partition(" --")[0] for line in file.read_text().splitlines()[1:]] if file.exists() else []


def test_tasks_become_rows_and_only_running_ones_are_in_the_sql(repo):
    tasks = export(
        repo,
        task(database_name="DEV", state="suspended"),
        task(),
        task("report", "0 6 L * * Europe/Paris", state="suspended"),
        task("vacuum", definition="CALL tidy() -- not workflow_dispatches('a', 'b', 'c.yml')"),
    )

    assert migrate(repo, tasks) == ""
    assert (repo / NEW_CSV).read_text().splitlines() == [
        "workflow_name,workflow_schedule,timezone,enabled",
        'load,"5 * * * *",,',
        'report,"0 6 L * *",Europe/Paris,false',
    ]
    assert statements(repo, "suspend") == [f"ALTER TASK {LOAD} SUSPEND;"]
    assert statements(repo, "restore") == [f"ALTER TASK {LOAD} RESUME;"]


def test_an_export_from_after_the_cut_over_switches_nothing_off(repo):
    migrate(repo, export(repo, task()))

    migrate(repo, export(repo, task(state="suspended"), task("report")))

    assert list(crons(read(repo))) == ["load", "report"]
    assert len(statements(repo, "restore")) == 2


def test_a_suspended_task_switches_its_row_off_and_says_so(repo):
    write(repo / SEED, HEADER + "load,5 * * * *\n")

    assert "its row is switched off" in migrate(repo, export(repo, task(state="suspended")))
    assert crons(read(repo)) == {}


@pytest.mark.parametrize("rest", ["", "run-name: ${{ github.event_name }}"], ids=["plain", "edited"])
def test_a_live_github_cron_outranks_a_suspended_task(repo, rest):
    make_repo(repo, None, {"load.yml": f"on:\n  schedule:\n    - cron: 5 * * * *\n{rest}"})

    migrate(repo, export(repo, task(state="suspended")))

    assert crons(read(repo)) == {"load": ["5 * * * *"]}


def test_orphans_are_reported_and_no_running_workflow_stops(repo):
    write(repo / SEED, HEADER + "load,5 * * * *\n")

    said = migrate(repo, export(repo, task(), task("report"), task("reports"), task("dbt_test_tasks")))

    assert 'TRIGGER_REPORT" is an orphan: its row is gone' in said
    assert 'has no "reports.yml". It gets no row. If it means "report.yml"' in said
    assert list(crons(read(repo))) == ["load", "report"]
    assert len(statements(repo, "suspend")) == 4


def test_suspended_copies_in_a_development_database_get_no_row(repo):
    copies = [
        task(name, "0 9 * * * UTC", database_name="DEV", state="suspended") for name in ("load", "report")
    ]

    assert migrate(repo, export(repo, *copies, task())) == ""
    assert (repo / NEW_CSV).read_text() == HEADER + 'load,"5 * * * *"\n'


def test_a_workflow_with_a_task_and_a_cron_is_reported_and_keeps_both(repo):
    make_repo(repo, None, {"load.yml": "on:\n  schedule:\n    - cron: 7 * * * *\n"})

    assert "load.yml:3: warning: This workflow fires from both" in migrate(repo, export(repo, task()))
    assert crons(read(repo)) == {"load": ["5 * * * *", "7 * * * *"]}


def test_the_row_of_a_task_whose_file_is_gone_goes_too(repo):
    write(repo / SEED, HEADER + "load,5 * * * *\ngone,5 * * * *\n")
    tasks = export(repo, task(), task("gone"))

    assert "Its row is removed" in migrate(repo, tasks)
    assert fsc(repo, "check").stdout == "1 schedule in 1 file: all is well.\n"


def test_a_task_that_has_drifted_from_its_row_is_reported(repo):
    write(repo / SEED, HEADER + "load,9 * * * *\n")

    assert "no enabled row" in migrate(repo, export(repo, task()))
    assert crons(read(repo)) == {"load": ["9 * * * *"]}


@pytest.mark.parametrize(
    ("tasks", "words"),
    [
        ([task(schedule="90 MINUTE")], "not a cron"),
        ([task(schedule="", predecessors='["PROD.X.ROOT"]')], "not a cron"),
        ([task(cron="5 * * * * Mars/Base")], "not a time zone"),
        ([task(condition="SYSTEM$STREAM_HAS_DATA('S')")], "WHEN condition"),
        ([task(definition="SELECT " + call(body="{'ref': 'dev'}"))], "ref or inputs"),
        ([task(definition=f"SELECT IFF(x, {call()}, NULL)")], "does more"),
        ([task(definition=f"SELECT {call()} FROM pending")], "does more"),
        ([task(definition=f"SELECT {call()}, {call('report.yml')}")], "does more"),
        ([task(definition="SELECT workflow_dispatches('acme', :repo, 'load.yml')")], "not plain text"),
        ([task(), task("x", definition="CALL x()", predecessors=f'[\n  "{LOAD}"\n]')], "run after it"),
        ([task(task_relations='{"FinalizerTask": "PROD.X.TIDY", "Predecessors": []}')], "finalizer"),
        (
            [
                task(),
                task("x", definition="CALL x()", task_relations=json.dumps({"FinalizedRootTask": LOAD})),
            ],
            "finalizer",
        ),
        ([task(repo="elsewhere")], "acme/elsewhere has no checkout here"),
    ],
)
def test_a_task_that_no_row_can_replace_keeps_running(repo, tasks, words):
    said = migrate(repo, export(repo, *tasks))

    assert "left alone" in said
    assert words in said
    assert (statements(repo, "suspend"), (repo / NEW_CSV).exists()) == ([], False)


def test_a_tasks_name_stays_a_name_in_the_sql(repo):
    migrate(repo, export(repo, task(name='x"; DROP TASK y; --')))

    assert (
        'ALTER TASK "PROD"."GITHUB_ACTIONS"."x""; DROP TASK y; --" SUSPEND;'
        in (repo / "suspend_tasks.sql").read_text()
    )


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param("\ufeffResults 1\n\n" + CLEAN, id="a title"),
        pytest.param(CLEAN.replace("name,", "NAME,").replace("started", "STARTED"), id="capitals"),
        pytest.param(export_text(task(cron="5,35 * * * * America/Chicago"), delimiter=";"), id="semicolons"),
        pytest.param(
            export_text(task(cron=" 5,35  * * * *  America/Chicago"), delimiter="\t", quoting=csv.QUOTE_ALL),
            id="tabs, all quoted",
        ),
    ],
)
def test_an_export_reads_the_same_however_it_was_saved(tmp_path, text):
    [found] = read_tasks(write(tmp_path / "tasks.csv", text))

    assert (found.name, found.started, found.repo, found.file) == (LOAD, True, "acme/models", "load.yml")
    assert found.trigger == Trigger(cron="5,35 * * * *", timezone="America/Chicago")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        pytest.param(CLEAN[:-70], "tasks.csv:2: This row's cells", id="cut off"),
        pytest.param(CLEAN.replace('"', ""), "tasks.csv:2: This is not a task", id="unquoted"),
        pytest.param(CLEAN.replace("started", "running"), "started or suspended", id="an unknown state"),
        pytest.param(CLEAN.replace("definition", "sql"), "state,definition", id="a missing column"),
        pytest.param(CLEAN + " " * 20_000_000, "larger than", id="too large"),
    ],
)
def test_a_damaged_export_changes_nothing(repo, text, words):
    tasks = write(repo / "tasks.csv", text)
    before = snapshot(repo)

    with pytest.raises(UserError, match=words):
        migrate(repo, tasks)

    assert snapshot(repo) == before
