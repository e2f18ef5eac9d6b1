import pytest

from fsc_orchestration.schedules.lint import check_budget, check_shared_instants, check_workflows
from fsc_orchestration.schedules.repo_files import FolderFiles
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
    return check_workflows(REPO, read(root, csv, workflows), FolderFiles(root))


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


def test_ignored_branches_are_one_warning_for_a_repo(tmp_path):
    text = "on:\n  workflow_dispatch:\n    branches: [main]\n"

    [problem] = found(tmp_path, {"a.yml": text, "b.yml": text}, HEADER + "a,0 * * * *\nb,0 * * * *")

    assert (problem.line, problem.severity) == (3, "warning")
    assert "1 more" in problem.what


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


@pytest.mark.parametrize(
    ("second", "warnings"), [("0 6 * * *,full=1", 1), ("1 6 * * *,full=1", 0), ("0 6 * * *,", 0)]
)
def test_rows_that_want_different_runs_at_one_instant(tmp_path, second, warnings):
    reading = read(tmp_path, f"workflow_name,workflow_schedule,inputs\nload,0 * * * *,\nload,{second}")

    assert len(list(check_shared_instants(reading, NOW))) == warnings
