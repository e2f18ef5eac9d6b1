"""Small repos on disk, and the real command run on them."""

import json
import os
import subprocess
import sys
from pathlib import Path

from fsc_orchestration.config import Repo
from fsc_orchestration.schedules.loader import read_repo
from fsc_orchestration.schedules.repo_files import FolderFiles

SEED = "data/github_actions__workflows.csv"
NEW_CSV = ".github/github_actions__workflows.csv"
HEADER = "workflow_name,workflow_schedule\n"
JOBS = "jobs:\n  build:\n    runs-on: ubuntu-latest\n    steps:\n      - run: dbt build\n"
DISPATCHABLE = f"on: workflow_dispatch\n{JOBS}"
REPO = Repo(name="acme/models")


def write(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return file


def make_repo(root, csv=None, workflows=()):
    if csv is not None:
        write(root / SEED, csv)
    for name, text in dict(workflows).items():
        write(root / ".github/workflows" / name, text)
    return root


def git(root, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(
        ["git", "-C", root, *identity, *arguments], check=True, capture_output=True, text=True
    ).stdout


def read(root, csv=None, workflows=(), repo=REPO):
    return read_repo(repo, FolderFiles(make_repo(root, csv, workflows)))


def crons(reading):
    """Give the crons that are in force, by workflow."""
    return {s.workflow: [row.cron for row in s.triggers] for s in reading.schedules if s.enabled}


def fsc(folder, *arguments, **env):
    command = [Path(sys.executable).with_name("fsc"), *arguments]
    result = subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def planned(folder, *csvs, start="2027-01-04", end="2027-01-05", **env):
    return json.loads(fsc(folder, "plan", *csvs, "--from", start, "--to", end, "--json", **env).stdout)
