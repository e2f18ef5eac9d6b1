import json
import os
import subprocess
import sys

import pytest

from fsc_orchestration.errors import UserError
from fsc_orchestration.serve.logs import as_json_lines, formatted_output, say

ENV = {"GITHUB_TOKEN": "open-sesame"}


def summary(lines):
    return [(each["level"], each["logger"], each["message"]) for each in map(json.loads, lines)]


def test_a_record_of_dagsters_keeps_its_level_and_its_traceback():
    output = (
        'a "stray" line\n'
        "\x1b[32m2027-01-08 10:00:00 +0000\x1b[0m - dagster.daemon - \x1b[34mERROR\x1b[0m - It broke\n"
        "Traceback\n"
        "2027-01-08 10:00:00,123 - uvicorn.error - WARNING - Invalid HTTP request received."
    )

    assert summary(as_json_lines(output, ENV)) == [
        ("warning", "output", 'a "stray" line'),
        ("error", "dagster.daemon", "It broke\nTraceback"),
        ("warning", "uvicorn.error", "Invalid HTTP request received."),
    ]


def test_a_childs_output_is_json_and_a_secret_written_in_halves_is_hidden(monkeypatch, capfd):
    monkeypatch.setenv("FSC_LOG_FORMAT", "json")
    with formatted_output(ENV):
        os.write(2, b"tried open-")
        subprocess.run([sys.executable, "-Sc", r"import os; os.write(1, b'sesame \xff')"], check=True)

    assert summary(capfd.readouterr().out.splitlines()) == [("warning", "output", "tried *** \ufffd")]


def test_a_refusal_to_start_is_json_too(tmp_path):
    command = [sys.executable, "-c", "from fsc_orchestration.cli.main import main; main()", "serve"]
    env = {**os.environ, "FSC_LOG_FORMAT": "json"}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (1, "")
    assert summary(done.stdout.splitlines()) == [
        ("error", "fsc", "There is no fsc.toml here. Write one, or set FSC_CONFIG.")
    ]


def test_an_unknown_format_is_an_error(monkeypatch):
    monkeypatch.setenv("FSC_LOG_FORMAT", "yaml")
    with pytest.raises(UserError, match="text or json"):
        say("Hello.")
