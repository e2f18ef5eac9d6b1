"""Each way in which a workflow learns its event: the edit that it gets, or why it is left alone."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from random import Random
from textwrap import indent

import pytest
import yaml

from fsc_orchestration.schedules.repo_files import FolderFiles
from fsc_orchestration.schedules.workflow_file import Workflows
from fsc_orchestration.schedules.workflow_lint import check_workflows
from tests.migrate.generated import generated_files, write_yaml
from tests.migrate.migrating import NOW, migrate, snapshot
from tests.migrate.runner import dispatch, event, render
from tests.schedules.repos import NEW_CSV, REPO, fsc, git, read, write

LOAD = ".github/workflows/load.yml"
WAS_EVENT = "github.event.inputs.fsc_schedule && 'schedule' || github.event_name"
BY_EVENT = "${{ github.event_name == 'schedule' && 'prod' || 'dev' }}"
TARGET = "{target: {type: choice, options: [dev, prod], default: dev}}"
FULL = "{full: {type: boolean, default: false}}"
SHELL_TEST = '[ "$GITHUB_EVENT_NAME" = schedule ] && echo prod || echo dev'
LISTENER = "on:\n  workflow_run: {workflows: [Load]}\njobs:\n  a:\n    runs-on: ubuntu-latest\n"


def workflow(steps, inputs="", job="runs-on: ubuntu-latest"):
    button = f"  workflow_dispatch:\n    inputs: {inputs}\n" if inputs else ""
    on = f"name: Load\non:\n  schedule:\n    - cron: 0 6 * * *\n{button}"
    return f"{on}jobs:\n  build:\n    {job}\n    steps:\n{indent(steps, '      ')}\n"


def repo(root, files):
    for path, text in ({LOAD: files} if isinstance(files, str) else files).items():
        write(root / path, text)
    return root


def composite(run):
    return (
        f"name: a\ndescription: a\nruns:\n  using: composite\n  steps:\n    - shell: bash\n      run: {run}\n"
    )


UNCHANGED = {
    "the default is the fallback": workflow("- run: go ${{ inputs.target || 'dev' }}", TARGET),
    "false is as good as empty": workflow("- {if: inputs.full, run: go}", FULL),
    "a shell test that both fail": workflow(
        """- run: if [ "${{ inputs.full }}" == "true" ]; then go; fi""", FULL
    ),
    "an input that nothing reads": workflow("- run: go", TARGET),
    "both events pass": workflow("- if: github.event_name != 'pull_request'\n  run: go"),
    "a variable compared with another event": workflow(
        """- run: test -e a && [ "$GITHUB_EVENT_NAME" = push ]"""
    ),
    "a payload that is only printed": workflow(
        "- env:\n    ALL: ${{ toJSON(github) }}\n"
        "  run: |\n    echo \"$ALL\"\n    echo '${{ toJSON(inputs) }}'"
    ),
    "a test for a bot": workflow("- if: github.actor != 'dependabot[bot]'\n  run: go"),
    "a listener that does not mind": {
        LOAD: workflow("- run: go"),
        ".github/workflows/b.yml": LISTENER
        + "    if: github.event.workflow_run.event != 'push'\n    steps: [run: b]",
    },
    "a query about another workflow": {
        LOAD: workflow("- run: go"),
        "bin/state.sh": "gh run list --workflow other.yml --event schedule",
    },
}


@pytest.mark.parametrize("files", UNCHANGED.values(), ids=UNCHANGED)
def test_a_workflow_for_which_nothing_differs_only_loses_its_cron(tmp_path, files):
    jobs = (repo(tmp_path, files) / LOAD).read_text().partition("jobs:")[2]

    assert migrate(tmp_path) == ""
    assert (tmp_path / LOAD).read_text().endswith(jobs)
    assert (tmp_path / NEW_CSV).read_text() == 'workflow_name,workflow_schedule\nload,"0 6 * * *"\n'


EDITED = {
    "a condition": (
        workflow("- if: failure() && github.event_name == 'schedule' # nights\n  run: go"),
        f"- if: failure() && ({WAS_EVENT}) == 'schedule' # nights\n",
    ),
    "the cron": (
        workflow("- if: github.event.schedule == '0 6 * * *'\n  run: go"),
        "if: (github.event.inputs.fsc_schedule || github.event.schedule) == '0 6 * * *'",
    ),
    "a default that differs": (
        workflow("- run: go ${{ inputs.target || 'prod' }}", TARGET),
        "go ${{ (!github.event.inputs.fsc_schedule && inputs.target) || 'prod' }}",
    ),
    "a required input": (
        workflow("- run: go ${{ inputs.day }}", "{day: {required: true}}"),
        "go ${{ !github.event.inputs.fsc_schedule && inputs.day || null }}",
    ),
    "a variable": (
        workflow("- env:\n    E: ${{ github.event_name }}\n  run: go"),
        f"E: ${{{{ {WAS_EVENT} }}}}",
    ),
    "an anchor": (
        workflow("- if: &nightly github.event_name == 'schedule'\n  run: a\n- if: *nightly\n  run: b"),
        f"&nightly ({WAS_EVENT}) == 'schedule'",
    ),
    "a comment that says the same": (
        workflow("- run: | # github.event_name\n    go ${{ github.event_name }}"),
        f"| # github.event_name\n          go ${{{{ {WAS_EVENT} }}}}",
    ),
    "Windows line ends": (
        workflow(f"- run: |\n    {SHELL_TEST}").replace("\n", "\r\n"),
        f"NAME=${{{{ {WAS_EVENT} }}}}\r\n          [",
    ),
    "github-script": (
        workflow(
            "- uses: actions/github-script@v7\n  with:\n    script: |\n      core.info(context.eventName)"
        ),
        f"GITHUB_EVENT_NAME = '${{{{ {WAS_EVENT} }}}}';\n            core.info",
    ),
    "an action within an action": (
        {
            LOAD: workflow("- uses: ./.github/actions/outer"),
            ".github/actions/outer/action.yml": composite("a") + "    - uses: ./inner/\n",
            "inner/action.yaml": composite(f"echo {BY_EVENT}"),
        },
        f"echo ${{{{ ({WAS_EVENT}) == 'schedule'",
    ),
    "a reusable workflow with a button of its own": (
        {
            LOAD: workflow("- run: go") + "  call:\n    uses: ./.github/workflows/shared.yml\n",
            ".github/workflows/shared.yml": "on:\n  workflow_call:\n  workflow_dispatch: {}\n"
            f"jobs:\n  a:\n    runs-on: ubuntu-latest\n    steps:\n      - run: go {BY_EVENT}\n",
        },
        f"go ${{{{ ({WAS_EVENT}) == 'schedule'",
    ),
    "a reusable workflow with a list of triggers": (
        {
            LOAD: workflow("- run: go") + "  call:\n    uses: ./.github/workflows/shared.yml\n",
            ".github/workflows/shared.yml": "on: [workflow_call, workflow_dispatch]\n"
            f"jobs:\n  a:\n    runs-on: ubuntu-latest\n    steps:\n      - run: go {BY_EVENT}\n",
        },
        f"go ${{{{ ({WAS_EVENT}) == 'schedule'",
    ),
    "triggers on one line": (
        "on: {schedule: [cron: 0 6 * * *], workflow_dispatch: }\njobs:"
        + workflow(f"- run: go {BY_EVENT}").partition("jobs:")[2],
        "on: {workflow_dispatch: {inputs: {fsc_schedule: {",
    ),
}


@pytest.mark.parametrize(("files", "expected"), EDITED.values(), ids=EDITED)
def test_what_would_differ_is_edited_and_the_check_passes(tmp_path, files, expected):
    assert migrate(repo(tmp_path, files)) == ""

    assert any(expected.encode() in content for content in snapshot(tmp_path).values())
    assert "fsc_schedule" in read(tmp_path).schedules[0].triggers[0].inputs
    assert check(tmp_path) == []


def check(root):
    return check_workflows(REPO, read(root), Workflows(FolderFiles(root)), NOW)


def test_the_check_warns_once_a_row_loses_its_marker(tmp_path):
    migrate(repo(tmp_path, workflow(f"- run: go {BY_EVENT}")))
    write(tmp_path / NEW_CSV, "workflow_name,workflow_schedule\nload,0 6 * * *")

    assert "load.yml:12: warning: This tests the event" in fsc(tmp_path, "check").stdout


@pytest.mark.parametrize(("inputs", "given"), [(TARGET, "target=prod"), (FULL, "full=true")])
def test_the_check_warns_of_an_input_that_a_row_gains_and_the_edit_hides(tmp_path, inputs, given):
    migrate(repo(tmp_path, workflow(f"- run: go ${{{{ inputs.{given.partition('=')[0]} }}}}", inputs)))
    write(tmp_path / NEW_CSV, f"{(tmp_path / NEW_CSV).read_text().strip()}; {given}")

    assert [problem.what[:34] for problem in check(tmp_path)] == ["The workflow passes over the input"]


@pytest.mark.parametrize(("options", "line"), [(["--no-diff"], 9), (["--write"], 8)])
def test_a_remark_points_at_the_line_as_it_stands_afterwards(tmp_path, options, line):
    repo(tmp_path, workflow("- run: H=$(date +%H)"))

    assert f"load.yml:{line}: warning: This reads the clock" in fsc(tmp_path, "migrate", ".", *options).stdout


@pytest.mark.parametrize("step", [SHELL_TEST, "sh ./bin/target.sh"], ids=["in the step", "in a script"])
def test_a_shell_sees_the_event_that_it_saw(tmp_path, step):
    files = {LOAD: workflow(f"- run: {json.dumps(step)}")} | (
        {"bin/target.sh": SHELL_TEST} if "bin" in step else {}
    )
    assert migrate(repo(tmp_path, files)) == ""
    after = yaml.safe_load((tmp_path / LOAD).read_text())
    declared, [row] = after[True]["workflow_dispatch"]["inputs"], read(tmp_path).schedules[0].triggers

    def target(contexts):
        script = render(after["jobs"]["build"]["steps"][0]["run"], contexts)
        env = os.environ | {"GITHUB_EVENT_NAME": contexts["github"]["event_name"]}
        return subprocess.check_output(["sh", "-c", script], cwd=tmp_path, env=env, text=True).strip()

    runs = (dispatch(declared, row.inputs), dispatch(declared, {}), event("push"))
    assert [target(contexts) for contexts in runs] == ["prod", "dev", "dev"]


def test_a_shared_action_is_edited_once_and_still_serves_a_workflow_on_cron(tmp_path):
    uses = workflow("- uses: ./pick")
    files = {LOAD: uses, ".github/workflows/b.yml": uses, "pick/action.yml": composite(BY_EVENT)}

    migrate(repo(tmp_path, files))

    run = yaml.safe_load((tmp_path / "pick/action.yml").read_text())["runs"]["steps"][0]["run"]
    assert (run.count("fsc_schedule"), render(run, event("schedule"))) == (1, "prod")
    assert [own.triggers[0].inputs for own in read(tmp_path).schedules] == [{"fsc_schedule": "true"}] * 2


PLAIN = workflow("- run: go")
LEFT_ALONE = {
    "the whole payload": (
        workflow("- run: go '${{ toJSON(github.event) }}'"),
        "load.yml:9",
        '"github.event"',
    ),
    "a payload that is saved": (
        workflow("- run: echo '${{ toJSON(github) }}' > a"),
        "load.yml:9",
        '"github"',
    ),
    "all inputs": (workflow("- run: go '${{ toJSON(inputs) }}'", TARGET), "load.yml:11", '"inputs"'),
    "the payload's file": (
        workflow("- run: |\n    a\n    jq .schedule $GITHUB_EVENT_PATH"),
        "load.yml:11",
        "payload",
    ),
    "who started it": (workflow("- if: github.actor == 'ops'\n  run: go"), "load.yml:9", "who started"),
    "PowerShell": (
        workflow("- run: echo $env:GITHUB_EVENT_NAME", job="runs-on: windows-latest"),
        "load.yml:9",
        "env:",
    ),
    "its last scheduled run": (workflow("- run: gh run list -e schedule -L 1"), "load.yml:9", "earlier runs"),
    "an input meant for a row": (workflow("- run: go", "{scheduled: {}}"), "load.yml:6", "scheduled=true"),
    "a missing action": (workflow("- uses: ./absent"), "load.yml:9", "cannot be read here"),
    "an unreadable expression": (workflow("- run: go ${{ inputs.a = 1 }}"), "load.yml:9", "cannot be read"),
    "an endless expression": (workflow("- if: (" + "!" * 999 + "inputs.a)"), "load.yml:9", "more than 400"),
    "an image's nightly tag": (workflow("- uses: docker/metadata-action@v5"), "load.yml:9", "type=schedule"),
    "no room for an input": (
        workflow(f"- run: go {BY_EVENT}", json.dumps({f"a{number}": {} for number in range(25)})),
        "load.yml:4",
        "the 25 that GitHub allows",
    ),
    "inputs that a caller passes too": (
        workflow("- run: go ${{ inputs.target }}", TARGET + "\n  workflow_call: {inputs: {target: {}}}"),
        "load.yml:12",
        '"inputs.target"',
    ),
    "a listener for scheduled runs": (
        {
            LOAD: PLAIN,
            ".github/workflows/b.yml": LISTENER + "    if: github.event.workflow_run.event == 'schedule'",
        },
        "b.yml:6",
        '"load.yml" is left alone',
    ),
    "state that pull requests take from it": (
        {LOAD: PLAIN, ".github/workflows/ci.yml": "on: push\nx:\n  workflow: load.yml\n  event: schedule"},
        "ci.yml:4",
        "earlier runs",
    ),
    "a query in a script that it runs": (
        {
            LOAD: workflow("- run: python bin/state.py"),
            "bin/state.py": 'gh("run", "list", "--event", "schedule")',
        },
        "state.py:1",
        "earlier runs",
    ),
    "a command that an action runs": (
        workflow(f"- uses: acme/retry@v1\n  with:\n    command: {json.dumps(SHELL_TEST)}"),
        "load.yml:11",
        "hands an action a command",
    ),
    "an action's own code": (
        {
            LOAD: workflow("- uses: ./pick"),
            "pick/action.yml": "runs: {using: node20, main: index.js}",
            "pick/index.js": "if (process.env.GITHUB_EVENT_NAME === 'schedule') prod()",
        },
        "load.yml:9",
        "pick/index.js",
    ),
    "a macro that any step may run": (
        {LOAD: PLAIN, "macros/full.sql": "--\n{{ env_var('GITHUB_EVENT_NAME') == 'schedule' }}"},
        "full.sql:2",
        "no workflow names it",
    ),
}


@pytest.mark.parametrize(("files", "place", "words"), LEFT_ALONE.values(), ids=LEFT_ALONE)
def test_what_cannot_be_shown_to_do_the_same_is_left_alone(tmp_path, files, place, words):
    before = snapshot(repo(tmp_path, files))

    said = migrate(tmp_path)

    assert f"/{place}: warning:" in said
    assert words in said
    assert snapshot(tmp_path) == before


def test_a_workflow_in_another_repo_is_named_as_unsearched(tmp_path):
    said = migrate(repo(tmp_path, PLAIN + "  call:\n    uses: acme/templates/.github/workflows/dbt.yml@v1\n"))

    assert "dbt.yml@v1 is in another repo, and was not searched" in said
    assert len(read(tmp_path).schedules) == 1


@pytest.fixture
def actionlint():
    places = os.pathsep.join([str(Path(__file__).parents[2] / ".venv/tools/bin"), os.environ["PATH"]])
    if not (program := shutil.which("actionlint", path=places)):
        pytest.skip(
            "actionlint is not installed. Put it on the PATH, or run `make actionlint` with micromamba."
        )

    def findings(root):
        command = [program, "-format", "{{json .}}", "-shellcheck=", "-pyflakes="]
        done = subprocess.run(command, cwd=root, capture_output=True, text=True)
        return {own["message"].partition(" in object type")[0] for own in json.loads(done.stdout)}

    return findings


@pytest.mark.parametrize(
    "files", [*UNCHANGED.values(), *(files for files, _ in EDITED.values())], ids=[*UNCHANGED, *EDITED]
)
def test_actionlint_finds_nothing_in_what_was_edited(tmp_path, actionlint, files):
    git(repo(tmp_path, files), "init")

    migrate(tmp_path)

    assert actionlint(tmp_path) == set()


def test_actionlint_finds_nothing_new_in_generated_workflows(tmp_path, actionlint):
    for seed in range(20):
        root, random = tmp_path / str(seed), Random(seed)
        before = generated_files(random)
        git(write_yaml(root, before), "init")
        known = actionlint(root)

        migrate(root)

        assert actionlint(root) <= known
