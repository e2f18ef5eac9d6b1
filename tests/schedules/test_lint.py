import pytest

from fsc_orchestration.schedules.lint import check_budget
from fsc_orchestration.schedules.repo_files import FolderFiles
from fsc_orchestration.schedules.workflow_file import Workflows
from fsc_orchestration.schedules.workflow_lint import check_workflows
from fsc_orchestration.times import parse_instant
from tests.schedules.repos import DISPATCHABLE, HEADER, JOBS, REPO, SEED, read

NOW = parse_instant("2027-01-04T12:00Z")
FILE = ".github/workflows/load.yml"
WITH_INPUTS = f"""on:
  workflow_dispatch:
    inputs:
      days: {{required: true}}
      target: {{type: choice, options: [dev, prod], required: true, default: dev}}
      dry: {{type: boolean}}
{JOBS}"""
ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


def found(root, workflows, csv=HEADER + "load,0 * * * *"):
    workflows = workflows if isinstance(workflows, dict) else {"load.yml": workflows}
    return check_workflows(REPO, read(root, csv, workflows), Workflows(FolderFiles(root)), NOW)


@pytest.mark.parametrize(
    "text",
    [
        DISPATCHABLE,
        "on: [push, workflow_dispatch]",
        '\ufeff"on":\r\n  workflow_dispatch:\r\n',
        "---\n'on': {workflow_dispatch: {}}\n...\n",
        "on:\n  workflow_dispatch:\n  # schedule:\n  #   - cron: '0 * * * *'\n",
        "x: &events {workflow_dispatch: null}\non: *events",
    ],
)
def test_a_dispatchable_workflow_passes(tmp_path, text):
    assert found(tmp_path, text) == []


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("on: push", (SEED, 2), "no workflow_dispatch"),
        ("", (SEED, 2), "no workflow_dispatch"),
        ("on:\n  workflow_dispatch:\n  schedule:\n    - cron: '5 * * * *'", (FILE, 4), "fires twice"),
        ("on:\n  schedule: '5 * * * *'", (FILE, 2), "not a list of crons"),
        ("on:\n\tworkflow_dispatch:", (FILE, 2), "not YAML"),
        ("name: é\non: \x1b", (FILE, 2), "control character"),
        ("on: push\non: workflow_dispatch", (FILE, 2), "given twice"),
        ("on: push\n---\non: push", (FILE, 3), "second YAML document"),
        ("on: &a [*a]", (FILE, 1), "no anchor"),
        pytest.param("on: " + "[" * 101 + "]" * 101, (FILE, 1), "nested more than 100", id="deep"),
        pytest.param("on: " + "[" * 100_000, (FILE, 1), "nest", id="far too deep"),
        pytest.param(ALIAS_BOMB, (FILE, 16), "more than 200,000", id="aliases"),
        pytest.param("#" * 1_000_001, (FILE, 1), "larger than", id="large"),
    ],
)
def test_a_workflow_that_cannot_serve_its_row_is_an_error(tmp_path, text, place, words):
    [problem] = found(tmp_path, text)

    assert (problem.file, problem.line, problem.severity) == (*place, "error")
    assert words in problem.what


def test_a_missing_file_suggests_the_nearest(tmp_path):
    [problem] = found(tmp_path, {"loads.yaml": DISPATCHABLE, "release.yml": DISPATCHABLE})

    assert (problem.line, problem.severity, problem.fix) == (2, "error", 'Did you mean "loads.yaml"?')


def test_disabled_and_native_rows_need_no_file(tmp_path):
    csv = "workflow_name,workflow_schedule,enabled,dbt\noff,0 * * * *,false,\nnative,0 * * * *,,build"

    assert found(tmp_path, DISPATCHABLE, csv) == []


def test_a_folder_without_workflows_gets_one_warning(tmp_path):
    assert [problem.severity for problem in found(tmp_path, {})] == ["warning"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("days=1; target=prod; dry=TRUE,", []),
        (",", [("error", 'requires the input "days"')]),
        ("days=1; targt=dev,", [("error", 'Did you mean "target"')]),
        ("days=1; target=test,", [("error", '"dev", "prod"')]),
        ("days=1; dry=yes,", [("error", '"true", "false"')]),
        ("days=1; new=1,next", [("warning", 'no input "new"')]),
    ],
)
def test_inputs_are_held_to_what_the_workflow_declares(tmp_path, cells, expected):
    problems = found(
        tmp_path, WITH_INPUTS, f"workflow_name,workflow_schedule,inputs,ref\nload,0 * * * *,{cells}"
    )

    for problem, (severity, words) in zip(problems, expected, strict=True):
        assert problem.severity == severity
        assert words in str(problem)


@pytest.mark.parametrize(
    ("condition", "differs"),
    [
        ("github.event_name == 'schedule'", True),
        ("${{ github.event_name != 'workflow_dispatch' }}", True),
        ("github.event.schedule == '0 * * * *'", True),
        ("""contains(fromJSON('["push","schedule"]'), github.event_name)""", True),
        ("github.event_name == 'schedule' || github.event_name == 'workflow_dispatch' && inputs.go", True),
        ("github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'", False),
        ("github.event_name == 'push'", False),
        ("github.event_name == 'workflow_dispatch' && vars.GO", False),
        ("vars.MODE == 'schedule'", False),
        ("always() # not github.event_name == 'schedule'", False),
    ],
)
def test_a_test_of_the_event_is_a_warning(tmp_path, condition, differs):
    problems = found(tmp_path, f"{DISPATCHABLE}    if: {condition}\n")

    assert [(problem.line, problem.severity) for problem in problems] == [(7, "warning")] * differs


def test_a_reusable_workflow_is_searched_too(tmp_path):
    call = "jobs:\n  a:\n    uses: ./.github/workflows/shared.yml\n"
    shared = f"on: workflow_call\n{call}    if: github.event_name == 'schedule'"

    [problem] = found(tmp_path, {"load.yml": f"on: workflow_dispatch\n{call}", "shared.yml": shared})

    assert (problem.file, problem.line) == (".github/workflows/shared.yml", 5)


SCRIPT = DISPATCHABLE + "      - run: |\n          dbt deps\n\n          {}\n          dbt build\n"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("""[ "${{ github.event_name }}" = schedule ] && T=prod""", "never the schedule event"),
        ("T=${{ github.event_name == 'workflow_dispatch' && 'dev' || 'prod' }}", "never the schedule event"),
        ("case $GITHUB_EVENT_NAME in schedule) T=prod;; esac", "reads the event's name"),
        ("gh run list --event schedule", "earlier runs"),
        ("M=$(date '+%M')", "{due_at}"),
        ("if [ $(date -u +%u) = 7 ]; then FULL=1; fi", "{due_at}"),
        ("echo started by ${{ github.event_name }} at $(date +%Y-%m-%dT%H:%M)", None),
        ('M=$(date -u -d "$DUE_AT" +%M)', None),
    ],
)
def test_a_warning_points_at_the_very_line_of_a_script(tmp_path, line, words):
    problems = found(tmp_path, SCRIPT.format(line))

    assert [(problem.line, words in str(problem)) for problem in problems] == ([(10, True)] if words else [])


def test_the_slots_own_time_is_an_input_like_any_other(tmp_path):
    text = "on: {workflow_dispatch: {inputs: {at: {required: true}, day: {type: string}}}}"
    csv = "workflow_name,workflow_schedule,inputs\nload,0 * * * *,at={due_at}; day={due_date}"

    assert found(tmp_path, text, csv) == []


@pytest.mark.parametrize(
    ("concurrency", "minutes", "row", "words"),
    [
        ("{group: a, cancel-in-progress: true}", 360, "0 * * * *,", "Slots come 1h apart"),
        ("{group: a, cancel-in-progress: true}", 61, "0 * * * *,", "Slots come 1h apart"),
        ("{group: a, cancel-in-progress: true}", 60, "0 * * * *,", None),
        ("{group: a, cancel-in-progress: true}", 360, "0 6 * * *,", None),
        ("{group: a, cancel-in-progress: true}", 360, "0 * * * *,skip", None),
        ("{group: a, cancel-in-progress: false}", 360, "0 * * * *,", None),
        ("{group: '${{ github.run_id }}', cancel-in-progress: true}", 360, "0 * * * *,", None),
        ("{group: a, cancel-in-progress: '${{ github.head_ref != 0 }}'}", 360, "0 * * * *,", None),
        ("{group: 'prod-${{ github.ref }}', cancel-in-progress: true}", 360, "0 6 * * *,skip", "deploy.yml"),
    ],
)
def test_slots_that_would_cancel_a_run(tmp_path, concurrency, minutes, row, words):
    workflows = {
        "load.yml": f"concurrency: {concurrency}\n{DISPATCHABLE}    timeout-minutes: {minutes}\n",
        "deploy.yml": "on: push\nconcurrency: prod-${{ github.ref }}",
    }

    problems = found(tmp_path, workflows, f"workflow_name,workflow_schedule,overlap\nload,{row}")

    assert [(problem.line, words in problem.what) for problem in problems] == ([(1, True)] if words else [])


@pytest.mark.parametrize(
    ("branch", "ref", "lines"), [("main", "", []), ("live", "", [3]), ("live", "live", [])]
)
def test_ignored_branches_matter_only_where_they_name_another_branch(tmp_path, branch, ref, lines):
    text = f"on:\n  workflow_dispatch:\n    branches: [{branch}]\n"

    problems = found(tmp_path, text, f"workflow_name,workflow_schedule,ref\nload,0 * * * *,{ref}")

    assert [problem.line for problem in problems] == lines


@pytest.mark.parametrize(
    ("crons", "expected"),
    [
        pytest.param(["0 * * * *"] * 80, [], id="on the budget"),
        pytest.param(["0 * * * *"] * 81, ["81 slots are due in the minute"], id="just over"),
        pytest.param(["0 * * * *"] * 80 + ["0 7 1 * *"], ["minute from 2027-02-01 07:00"], id="once a month"),
        pytest.param(["* * * * *"] * 9, ["540 slots are due in the hour"], id="an hour"),
    ],
)
def test_the_rate_budget(tmp_path, crons, expected):
    reading = read(tmp_path, HEADER + "".join(f"w{n},{cron}\n" for n, cron in enumerate(crons)))

    for problem, words in zip(check_budget([reading], 80, NOW), expected, strict=True):
        assert words in problem.what
