import json
import os
import re
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import distribution
from pathlib import Path
from threading import Thread

import pytest
from packaging.requirements import Requirement

from tests.health import webhook
from tests.schedules.repos import DISPATCHABLE, HEADER, NEW_CSV, SEED, fsc, git, make_repo, planned, write

MIXED = HEADER + 'good,"0 */12 * * *"\nbad,"8 38 * * *"\n'


def test_check_names_the_file_as_it_was_typed_and_fails_on_an_error(tmp_path):
    write(tmp_path / "mine.csv", MIXED)

    result = fsc(tmp_path, "check", "mine.csv")

    assert result.returncode == 1
    assert result.stdout.splitlines() == [
        'mine.csv:3: "8 38 * * *" has hour 38; hours run from 0 to 23. '
        'For minutes 8 and 38 of every hour, write "8,38 * * * *".',
        "1 schedule in 1 file: 1 error.",
    ]
    assert [path.name for path in tmp_path.iterdir()] == ["mine.csv"]


def test_check_passes_on_warnings_alone(tmp_path):
    result = fsc(tmp_path, "check", write(tmp_path / "a.csv", HEADER + "a,*/70 * * * *"), "--json")

    assert (result.returncode, [problem["severity"] for problem in json.loads(result.stdout)]) == (
        0,
        ["warning"],
    )


@pytest.mark.parametrize("arguments", [(), (SEED,), (".",)])
def test_check_in_a_checkout_compares_the_workflow_files(tmp_path, arguments):
    make_repo(tmp_path, HEADER + "lod,0 * * * *", {"load.yml": DISPATCHABLE})

    result = fsc(tmp_path, "check", *arguments)

    assert (result.returncode, result.stdout.partition(" ")[0]) == (1, f"{SEED}:2:")


def test_check_fails_on_a_csv_that_git_ignores_until_it_is_added(tmp_path):
    write(make_repo(tmp_path, HEADER + "load,0 * * * *", {"load.yml": DISPATCHABLE}) / ".gitignore", "*.csv")
    git(tmp_path, "init")

    before = fsc(tmp_path, "check")
    git(tmp_path, "add", "--force", SEED)

    assert (before.returncode, "Git ignores this file" in before.stdout) == (1, True)
    assert fsc(tmp_path, "check").returncode == 0


def test_check_fails_on_a_second_csv_whose_rows_would_never_run(tmp_path):
    write(make_repo(tmp_path, HEADER, {"load.yml": DISPATCHABLE}) / NEW_CSV, HEADER + "load,0 * * * *")

    assert fsc(tmp_path, "check").stdout.startswith(f"{NEW_CSV}:1: This file's rows do not run")


@pytest.mark.parametrize("csv", [HEADER, None], ids=["with a CSV", "before migrating"])
def test_check_counts_the_workflows_that_are_still_on_githubs_cron(tmp_path, csv):
    nightly = "on:\n  schedule:\n    - cron: 0 1 * * *\n    - cron: 0 2 * * *\n"
    make_repo(tmp_path, csv, {"a.yml": nightly, "b.yml": nightly, "c.yml": DISPATCHABLE})

    assert "Still on GitHub's cron: 2 workflows" in fsc(tmp_path, "check").stdout


def test_errors_come_first_and_a_repeated_warning_is_said_once(tmp_path):
    write(tmp_path / "a.csv", HEADER + "a,*/70 * * * *\nb,*/70 1 * * *\nc,*/70 2 * * *\nd,TODO")

    lines = fsc(tmp_path, "check", "a.csv").stdout.splitlines()

    assert [line[:8] for line in lines[:2]] == ["a.csv:5:", "a.csv:2:"]
    assert lines[2:] == ["  2 more like it: a.csv:3, a.csv:4", "3 schedules in 1 file: 1 error, 3 warnings."]


def test_a_stray_csv_in_a_checkout_is_read_alone(tmp_path):
    write(make_repo(tmp_path, None, {"load.yml": DISPATCHABLE}) / "try.csv", HEADER + "other,0 * * * *")

    assert fsc(tmp_path, "check", "try.csv").returncode == 0


def test_check_covers_every_repo_of_the_settings(tmp_path):
    make_repo(tmp_path / "a", "workflow_name,after\nload,b/gone", {"load.yml": DISPATCHABLE})
    make_repo(tmp_path / "b", MIXED, {"good.yml": DISPATCHABLE})
    write(tmp_path / "fsc.toml", "".join(f'[[repo]]\nname="acme/{name}"\npath="{name}"\n' for name in "abc"))

    problems = json.loads(fsc(tmp_path, "check", "--json").stdout)

    places = [(problem["file"], problem["line"]) for problem in problems if problem["severity"] == "error"]
    assert places == [(f"a/{SEED}", 2), (f"b/{SEED}", 3), (f"c/{SEED}", 1)]


def test_in_github_actions_problems_are_annotations_and_text_stays_text(tmp_path):
    write(
        tmp_path / "sub/a,b.csv",
        'workflow_name,workflow_schedule,enabled\nx,0 * * * *,"5%\n::stop-commands::x"',
    )

    result = fsc(tmp_path / "sub", "check", "a,b.csv", GITHUB_ACTIONS="true", GITHUB_WORKSPACE=str(tmp_path))

    annotation, _summary = result.stdout.splitlines()
    assert annotation.startswith('::error file=sub/a%2Cb.csv,line=2::a,b.csv:2: enabled is "5%25\\n')


def test_plan_lists_the_good_rows_and_tells_of_the_bad(tmp_path):
    write(tmp_path / "mine.csv", MIXED)

    result = fsc(
        tmp_path, "plan", "mine.csv", "--from", "2027-01-04T01:00+01:00", "--to", "2027-01-05", "--json"
    )

    assert json.loads(result.stdout) == [
        {"repo": "local/mine", "workflow": "good", "due_at": "2027-01-04T00:00:00Z"},
        {"repo": "local/mine", "workflow": "good", "due_at": "2027-01-04T12:00:00Z"},
    ]
    assert result.stderr.startswith("mine.csv:3:")


def test_plan_shows_a_day_by_default_without_disabled_rows(tmp_path):
    write(tmp_path / "a.csv", "workflow_name,workflow_schedule,enabled\non,7 * * * *,\noff,7 * * * *,false")

    heading, *rows = fsc(tmp_path, "plan", "a.csv").stdout.splitlines()

    assert (heading.split(), [row.split()[-1] for row in rows]) == (["DUE", "REPO", "WORKFLOW"], ["on"] * 24)


def test_a_named_seed_takes_its_repos_name_from_the_settings(tmp_path):
    make_repo(tmp_path / "a", HEADER + "load,0 0 * * *")
    write(tmp_path / "fsc.toml", '[[repo]]\nname = "acme/prices"\npath = "a"')

    assert [slot["repo"] for slot in planned(tmp_path, f"a/{SEED}")] == ["acme/prices"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("check", "no fsc.toml"),
        ("check absent.csv", "no such file"),
        ("check a.csv --github", "needs each repo's name"),
        ("check a.csv --test-alert", "Set FSC_ALERT_URLS"),
        ("plan a.csv --from soon", "not a time"),
        ("plan a.csv --from 2027-02-01 --to 2027-01-01", "before --from"),
        ("plan a.csv --from 2027-01-01 --to 2030-01-01", "more than 1,000,000 slots"),
        ("plan a.csv --to 9999-01-01", "more than 10,000 days"),
    ],
)
def test_a_mistake_on_the_command_line_gets_a_plain_message(tmp_path, arguments, words):
    write(tmp_path / "a.csv", HEADER + "a,* * * * *")

    result = fsc(tmp_path, *arguments.split())

    assert result.returncode == 1
    assert words in result.stderr


def test_check_reads_a_rows_dbt_command(tmp_path):
    write(tmp_path / "a.csv", "workflow_name,workflow_schedule,dbt\na,0 * * * *,build\nb,0 * * * *,biuld")

    problems = json.loads(fsc(tmp_path, "check", "a.csv", "--json").stdout)

    assert [(problem["line"], problem["severity"]) for problem in problems] == [(3, "error")]


@pytest.mark.parametrize(("status", "code", "words"), [(200, 0, "was delivered"), (500, 1, "not delivered")])
def test_a_test_alert_reaches_a_real_webhook(tmp_path, status, code, words):
    bodies = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Webhook) as server:
        Thread(target=server.handle_request, daemon=True).start()
        url = f"json://127.0.0.1:{server.server_port}/hidden-path"
        result = fsc(tmp_path, "check", write(tmp_path / "a.csv", HEADER), "--test-alert", FSC_ALERT_URLS=url)

    assert (result.returncode, [b"Test alert" in body for body in bodies]) == (code, [True])
    assert words in result.stdout
    assert "hidden-path" not in result.stdout + result.stderr


def test_the_pull_request_recipe_installs_all_that_the_check_needs(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/schedules.md").read_text()
    packages = re.search(r"pip install --no-compile ([\w ]+)\n", manual)[1].split()
    site = tmp_path / "site"
    for name in packages:
        needed = [Requirement(line) for line in distribution(name).requires or ()]
        packages += {own.name for own in needed if not own.marker or own.marker.evaluate()} - set(packages)
        for top in {file.parts[0] for file in distribution(name).files} - {"..", "__pycache__"}:
            site.mkdir(exist_ok=True)
            if not (site / top).exists():
                (site / top).symlink_to(distribution(name).locate_file(top))
    csv = "workflow_name,workflow_schedule,timezone,dbt\nload,0 * * * *,Asia/Tokyo,\nnative,0 * * * *,,build"
    repo = make_repo(tmp_path / "models", csv, {"load.yml": DISPATCHABLE})

    # -S hides every other installed package.
    command = [sys.executable, "-S", "-c", "from fsc_orchestration.cli.main import main; main()", "check"]
    path = os.pathsep.join(map(str, [site, Path(__file__).parents[2]]))
    result = subprocess.run(
        command, cwd=repo, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )

    assert (result.stderr, result.stdout) == ("", "2 schedules in 1 file: all is well.\n")


def test_settings_without_repos_do_not_pass(tmp_path):
    write(tmp_path / "fsc.toml", "")

    assert "lists no repos" in fsc(tmp_path, "check").stderr


def test_a_test_alert_does_not_pass_while_a_route_leads_nowhere(tmp_path):
    write(tmp_path / "fsc.toml", '[alerts.routes]\ngrowth = "GROWTH_ALERT_URLS"')
    with webhook.Webhook() as hook:
        csv = write(tmp_path / "a.csv", HEADER)
        result = fsc(tmp_path, "check", csv, "--test-alert", FSC_ALERT_URLS=hook.url)

    assert (result.returncode, len(hook.received)) == (1, 1)
    assert "GROWTH_ALERT_URLS is not set" in result.stdout
