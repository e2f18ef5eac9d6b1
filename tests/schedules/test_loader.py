from datetime import timedelta

import pytest

from fsc_orchestration.config import Overlap, Policy, Repo
from fsc_orchestration.schedules.lint import check_order
from fsc_orchestration.schedules.model import Key, Trigger
from tests.schedules.repos import DISPATCHABLE, HEADER, crons, read, write

CLEAN = HEADER + 'ingest,"5,35 * * * *"\nreport,0 6 * * *\n'


@pytest.mark.parametrize(
    "csv",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param("\ufeff" + CLEAN, id="byte-order mark"),
        pytest.param(CLEAN.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(CLEAN.replace("\n", "\r"), id="CR"),
        pytest.param(CLEAN.replace("\n", "\n\n,\n").strip(), id="blank rows and no final newline"),
        pytest.param(CLEAN.replace(',"', ', "'), id="a space before the quote"),
        pytest.param(CLEAN.replace("\n", ",,\n"), id="empty columns"),
        pytest.param("Schedules for 2027,\n\n" + CLEAN, id="a title"),
        pytest.param("Schedules\n=========\n" + CLEAN, id="an underlined title"),
        pytest.param(CLEAN + "# old,0 1 * * *\n", id="a comment"),
        pytest.param(CLEAN.replace("ingest", "ingest.yml").replace("report", "report.yaml"), id="endings"),
        pytest.param(CLEAN.replace("0 6", "0\xa06"), id="a no-break space"),
        pytest.param(CLEAN.replace("report", HEADER + "report"), id="two files joined"),
        pytest.param("sep=;\nworkflow_name;workflow_schedule\ningest;5,35 * * * *\nreport;0 6 * * *", id=";"),
        pytest.param("Workflow Schedule\tWorkflow Name\n5,35 * * * *\tingest\n0 6 * * *\treport", id="tabs"),
        pytest.param(
            'ID,WORKFLOW_NAME,CRON_SCHEDULE,NOTE\nA,ingest,"5,35 * * * *","two\nlines"\nB,report,0 6 * * *,',
            id="a table export",
        ),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, csv):
    reading = read(tmp_path, csv)

    assert (crons(reading), reading.problems) == ({"ingest": ["5,35 * * * *"], "report": ["0 6 * * *"]}, ())


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("ingest,10,50 * * * *", 'Quote the schedule: "10,50 * * * *"'),
        ('ingest,"10 * * * *""', "quote is left open"),
        ('ingest,"10 * * * *', "quote is left open"),
        ('ingest,"10 * * * *"x', "quote is left open"),
        ("ingest,TODO", "has 1 field"),
        ("ingest,", "has no workflow_schedule"),
        ("ingest,0 0 31 6 *", "never fires"),
        ("ingest,0 * * * *,true", "has 3 cells"),
    ],
)
def test_a_bad_row_costs_only_itself(tmp_path, row, words):
    reading = read(tmp_path, f'{HEADER}{row}\nreport,"0 6 * * *"\n')

    [problem] = reading.problems
    assert (problem.line, problem.severity) == (2, "error")
    assert words in str(problem)
    assert (crons(reading), reading.broken) == ({"report": ["0 6 * * *"]}, {"ingest"})


@pytest.mark.parametrize(
    ("csv", "words"),
    [
        pytest.param(None, "There is no data/", id="absent"),
        pytest.param("", "empty", id="empty"),
        pytest.param("ingest,0 * * * *\n", "no header", id="no header"),
        pytest.param("workflow_name,when\n", "no workflow_schedule column", id="no cron column"),
        pytest.param(CLEAN.encode("utf-16"), "not UTF-8", id="UTF-16"),
        pytest.param(HEADER + "a,0 * * * *\n" * 50_001, "more than 50,000 rows", id="too many rows"),
        pytest.param(HEADER + " " * 5_000_000, "larger than 5,000,000", id="too large"),
    ],
)
def test_an_unreadable_file_is_never_taken_for_an_empty_one(tmp_path, csv, words):
    reading = read(tmp_path, csv)

    assert not reading.complete
    assert words in str(reading.problems[0])


OURS, THEIRS = "ingest,0 * * * *\n", "ingest,30 * * * *\n"
MERGED = f"<<<<<<< HEAD\n{OURS}=======\n{THEIRS}>>>>>>> faster\n"


@pytest.mark.parametrize(
    ("csv", "line"),
    [
        pytest.param(HEADER + MERGED, 2, id="merge"),
        pytest.param(HEADER + MERGED.replace("=======", f"||||||| 1a2b3c\n{OURS}======="), 2, id="diff3"),
        pytest.param((HEADER + MERGED).replace("\n", "\r\n"), 2, id="CRLF"),
        pytest.param((HEADER + MERGED).replace("\n", "\r"), 2, id="CR"),
        pytest.param(HEADER + MERGED.replace("<<<<<<<", "<" * 32), 2, id="longer markers"),
        pytest.param("\ufeff" + MERGED.replace("ingest", HEADER + "ingest"), 1, id="around the header"),
        pytest.param(f"{HEADER}{OURS}=======,\n{THEIRS}", 3, id="only the middle one is left"),
        pytest.param(f"{HEADER}{OURS}||||||| base\n{THEIRS}", 3, id="only the base's is left"),
        pytest.param(f"{HEADER}{OURS}{THEIRS}>>>>>>> faster", 4, id="only the last one is left"),
    ],
)
def test_a_file_with_conflict_markers_is_unreadable(tmp_path, csv, line):
    reading = read(tmp_path, csv)

    [problem] = reading.problems
    assert (reading.schedules, reading.complete) == ((), False)
    assert (problem.line, "merge conflict" in problem.what) == (line, True)


def test_a_header_alone_is_a_repo_without_schedules(tmp_path):
    reading = read(tmp_path, HEADER)

    assert (reading.schedules, reading.problems, reading.complete) == ((), (), True)


def test_the_seed_may_be_under_seeds_or_wherever_the_settings_say(tmp_path):
    write(tmp_path / "seeds/github_actions__workflows.csv", HEADER + "seeded,0 * * * *")
    write(tmp_path / "ops/own.csv", HEADER + "own,0 * * * *")

    assert list(crons(read(tmp_path))) == ["seeded"]
    assert list(crons(read(tmp_path, repo=Repo(name="acme/models", schedules="ops/own.csv")))) == ["own"]


def test_rows_of_one_workflow_are_one_schedule_of_its_enabled_rows(tmp_path):
    csv = "workflow_name,workflow_schedule,enabled\n"
    csv += "Load,0 * * * *,\nload.yaml,9 * * * *,yes\nload,5 * * * *,FALSE"
    reading = read(tmp_path, csv + "\noff,1 * * * *,0", {"load.yaml": DISPATCHABLE})

    assert crons(reading) == {"load": ["0 * * * *", "9 * * * *"]}
    assert [(s.file, s.enabled) for s in reading.schedules] == [("load.yaml", True), (None, False)]


def test_a_name_that_fits_two_files_needs_its_ending(tmp_path):
    both = {"load.yml": DISPATCHABLE, "load.yaml": DISPATCHABLE}

    assert "with its ending" in str(read(tmp_path, HEADER + "load,0 * * * *", both).problems[0])
    assert read(tmp_path, HEADER + "load.yaml,0 * * * *").schedules[0].file == "load.yaml"


def test_optional_columns_outrank_the_repos_settings(tmp_path):
    repo = Repo(name="acme/models", ref="live", policy=Policy(retries=1, owner="data"))
    csv = (
        "workflow_name,workflow_schedule,timezone,ref,inputs,max_late,overlap,retries,timeout,alert_after,owner,dbt\n"
        "full,0 9 * * *,europe/paris,v2,days=7; dry=False,30m,Skip,2.0,1:30:00,3,ops,\n"
        'bare,0 9 * * *,,,,,,,,,,"run -s ""a,tag:b"""\n'
    )
    full, bare = read(tmp_path, csv, repo=repo).schedules

    inputs = {"days": "7", "dry": "false"}
    assert full.triggers == (Trigger(cron="0 9 * * *", timezone="Europe/Paris", ref="v2", inputs=inputs),)
    assert full.policy == Policy(timedelta(minutes=30), Overlap.SKIP, 2, timedelta(minutes=90), 3, "ops")
    assert (bare.triggers, bare.policy) == (
        (Trigger(cron="0 9 * * *", ref="live", dbt='run -s "a,tag:b"'),),
        repo.policy,
    )


@pytest.mark.parametrize(
    ("cell", "inputs"),
    [
        (
            '"{""v"": 1.10, ""on"": true, ""s"": ""a;b"", ""n"": null}"',
            {"v": "1.10", "on": "true", "s": "a;b"},
        ),
        ('"models=a,b, days=2"', {"models": "a,b", "days": "2"}),
        ("command='run -s x=1' empty=", {"command": "run -s x=1", "empty": ""}),
    ],
)
def test_inputs(tmp_path, cell, inputs):
    reading = read(tmp_path, f"workflow_name,workflow_schedule,inputs\nload,0 * * * *,{cell}")

    assert reading.schedules[0].triggers[0].inputs == inputs


@pytest.mark.parametrize(
    ("column", "cell", "words"),
    [
        ("timezone", "Europe/Pariss", 'Did you mean "Europe/Paris"'),
        ("ref", "my branch", "not a branch"),
        ("inputs", "{'a': 1}", "not valid JSON"),
        ("inputs", "a=1; a=2", "twice"),
        ("enabled", "maybe", "true or false"),
        ("max_late", "30", "number and a unit"),
        ("overlap", "queue", "allow, skip, wait, replace"),
        ("retries", "50", "from 0 to 49"),
        ("alert_after", "0", "from 1 to 100"),
        ("after", "other", "both a cron and an after"),
    ],
)
def test_a_bad_cell_stops_its_row(tmp_path, column, cell, words):
    reading = read(tmp_path, f"workflow_name,workflow_schedule,{column}\nload,0 * * * *,{cell}")

    assert reading.schedules == ()
    assert words in str(reading.problems[0])


def test_rows_of_one_workflow_must_agree_on_its_rules(tmp_path):
    reading = read(tmp_path, "workflow_name,workflow_schedule,overlap\na,0 * * * *,skip\na,5 * * * *,wait")

    assert [(problem.line, "another overlap" in problem.what) for problem in reading.problems] == [(3, True)]


def test_a_near_miss_of_a_column_and_an_overlong_step_are_warnings(tmp_path):
    reading = read(tmp_path, "workflow_name,workflow_schedule,timezon,team\nload,*/90 * * * *,Asia/Tokyo,x")

    heading, step = reading.problems
    assert (heading.severity, step.severity, crons(reading)) == (
        "warning",
        "warning",
        {"load": ["*/90 * * * *"]},
    )
    assert "column named timezone" in heading.fix
    assert "not every 90 minutes" in step.what


AFTERS = "workflow_name,workflow_schedule,after\ningest,0 * * * *,\n"


def test_after_names_a_workflow_here_or_in_another_repo(tmp_path):
    reading = read(tmp_path, AFTERS + "a,,ingest.yml\nb,,prices/load\nc,,globex/prices/load")

    assert [schedule.triggers[0].after for schedule in reading.schedules[1:]] == [
        Key("acme/models", "ingest"),
        Key("acme/prices", "load"),
        Key("globex/prices", "load"),
    ]
    assert check_order([reading], whole_fleet=False) == []
    assert [problem.workflow for problem in check_order([reading])] == ["b", "c"]


def test_unknown_names_and_cycles_are_refused(tmp_path):
    problems = check_order([read(tmp_path, AFTERS + "a,,ingets\nb,,c\nc,,b\nd,,d\ne,,b")])

    assert 'Did you mean "acme/models/ingest"' in problems[0].fix
    assert sorted(problem.workflow for problem in problems if "cycle" in problem.what) == ["b", "c", "d"]
