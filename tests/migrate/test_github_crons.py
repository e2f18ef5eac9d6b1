import pytest

from tests.migrate.migrating import migrate, snapshot
from tests.schedules.repos import DISPATCHABLE, HEADER, JOBS, NEW_CSV, SEED, crons, make_repo, read

HOURLY = "on:\n  schedule:\n    - cron: '5,35 * * * *'\n"
IN_TOKYO = HOURLY + "      timezone: Asia/Tokyo\n"


def test_crons_and_their_zones_become_rows(tmp_path):
    make_repo(
        tmp_path, None, {"load.yaml": IN_TOKYO + "    - cron: 0 6 * * MON\n" + JOBS, "ci.yml": "on: push"}
    )
    file = tmp_path / ".github/workflows/load.yaml"
    file.chmod(0o755)

    assert migrate(tmp_path) == ""
    assert (tmp_path / NEW_CSV).read_text() == (
        'workflow_name,workflow_schedule,timezone\nload,"5,35 * * * *",Asia/Tokyo\nload,"0 6 * * MON",\n'
    )
    assert (file.read_text(), file.stat().st_mode & 0o777) == (f"on:\n  workflow_dispatch:\n{JOBS}", 0o755)
    assert not (tmp_path / "fsc.toml").exists()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(
            HEADER + '\nold, "0 1 * * *"',
            'workflow_name,workflow_schedule,timezone\n\nold, "0 1 * * *",\nload,"5,35 * * * *",Asia/Tokyo\n',
            id="no final newline",
        ),
        pytest.param(
            "\ufeffTitle\r\nCron Schedule;Note;Workflow Name\r\n0 1 * * *;é;old\r\n",
            "\ufeffTitle\r\nCron Schedule;Note;Workflow Name;timezone\r\n0 1 * * *;é;old;\r\n"
            '"5,35 * * * *";;load;Asia/Tokyo\r\n',
            id="from a spreadsheet",
        ),
        pytest.param(
            "", 'workflow_name,workflow_schedule,timezone\nload,"5,35 * * * *",Asia/Tokyo\n', id="empty"
        ),
        pytest.param(
            'workflow_name,workflow_schedule,timezone,enabled\nload,"5,35 * * * *",Asia/Tokyo,no\n',
            'workflow_name,workflow_schedule,timezone,enabled\nload,"5,35 * * * *",Asia/Tokyo,true\n',
            id="the cron was running, so its row is switched on",
        ),
    ],
)
def test_the_csv_keeps_its_own_form(tmp_path, before, after):
    migrate(make_repo(tmp_path, before, {"load.yml": IN_TOKYO}))

    assert (tmp_path / SEED).read_bytes() == after.encode()


@pytest.mark.parametrize(
    ("row", "expected"),
    [("5,35 * * * *", ["5,35 * * * *"]), ("0 * * * *", ["0 * * * *", "5,35 * * * *"])],
    ids=["the same cron", "another cron"],
)
def test_a_workflow_that_fired_twice_keeps_each_slot_once(tmp_path, row, expected):
    migrate(make_repo(tmp_path, f'{HEADER}load.yml,"{row}"\n', {"load.yml": HOURLY}))

    assert crons(read(tmp_path)) == {"load": expected}


@pytest.mark.parametrize("name", ["=1+1", "#nightly", "a,b", "null", "nächtlich 2"])
def test_any_file_name_stays_text_and_reads_back(tmp_path, name):
    migrate(make_repo(tmp_path, None, {f"{name}.yml": HOURLY}))

    assert list(crons(read(tmp_path))) == [name]
    assert (tmp_path / NEW_CSV).read_text().splitlines()[1][0] not in "=#"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HOURLY + "    - cron: '61 * * * *'", "minute 61"),
        (HOURLY + "      timezone: Mars/Base", "not a time zone"),
        (HOURLY + "    - cron: '* * * * *'", "at most every 5 minutes"),
        (
            HOURLY + "    - cron: 0 6 */2 * 1",
            '(211 days in 2027), or both (27). For either, write "0 6 1-31/2 * 1"',
        ),
        (HOURLY + "    - cron: 0 7 1-7 * */7", 'For both, write "0 7 * * */7"'),
        (HOURLY + "\t- oops", "not YAML"),
    ],
)
def test_a_workflow_that_would_behave_differently_is_left_alone(tmp_path, text, words):
    make_repo(tmp_path, None, {"load.yml": text, "plain.yml": HOURLY})

    said = migrate(tmp_path)

    assert "left alone" in said
    assert words in said
    assert (tmp_path / ".github/workflows/load.yml").read_text() == text
    assert list(crons(read(tmp_path))) == ["plain"]


@pytest.mark.parametrize("cron", ["0 6 */2 * *", "0 6 * * */2", "0 6 1,15 * 1", "*/5 */2 * */3 1"])
def test_a_cron_with_one_reading_moves(tmp_path, cron):
    assert migrate(make_repo(tmp_path, None, {"load.yml": f"on:\n  schedule:\n    - cron: '{cron}'"})) == ""


def test_an_optional_input_without_a_default_is_no_obstacle(tmp_path):
    text = HOURLY + "  workflow_dispatch: {inputs: {a: {required: false}, b: {default: ''}}}"

    assert migrate(make_repo(tmp_path, None, {"load.yml": text})) == ""
    assert list(crons(read(tmp_path))) == ["load"]


@pytest.mark.parametrize(
    ("csv", "workflows", "words"),
    [
        (HEADER + 'old,"0 * * * *', {}, "Nothing in"),
        (HEADER.encode("utf-16"), {}, "not UTF-8"),
        (HEADER + HEADER, {}, "would not read rightly"),
        (
            'workflow_name,workflow_schedule,timezone,ref\nload,"5,35 * * * *",Asia/Tokyo,v1',
            {},
            "same minutes",
        ),
        (None, {"load.yaml": DISPATCHABLE}, "Rename it"),
    ],
)
def test_no_cron_is_removed_unless_a_row_can_take_its_place(tmp_path, csv, workflows, words):
    before = snapshot(make_repo(tmp_path, csv, {"load.yml": IN_TOKYO, **workflows}))

    assert words in migrate(tmp_path)
    assert snapshot(tmp_path) == before


def test_the_workflows_that_operated_the_tasks_point_to_what_replaces_them(tmp_path):
    workflows = {
        "dbt_test_tasks.yml": HOURLY,
        "dbt_alter_gha_task.yml": DISPATCHABLE,
        "dbt_alter_warehouse.yml": DISPATCHABLE,
        "deploy.yml": DISPATCHABLE + "      - run: dbt run-operation fsc_utils.create_gha_tasks\n",
    }
    make_repo(tmp_path, HEADER + "dbt_test_tasks,0 * * * *\r\nload,1 * * * *\n", workflows)

    said = migrate(tmp_path)

    texts = {name: (tmp_path / ".github/workflows" / name).read_text() for name in workflows}
    assert (tmp_path / SEED).read_text() == HEADER + "load,1 * * * *\n"
    assert texts["dbt_test_tasks.yml"].endswith("`fsc status`.\non:\n  workflow_dispatch:\n")
    assert texts["dbt_alter_gha_task.yml"].endswith(f"`fsc pause` and `fsc resume`.\n{DISPATCHABLE}")
    assert texts["dbt_alter_warehouse.yml"] == DISPATCHABLE
    assert "deploy.yml:7: warning: This creates the Snowflake tasks again" in said
