"""Recognising a repo's folder, and learning its name, without an fsc.toml."""

import re
import subprocess
from pathlib import Path

from fsc_orchestration.schedules.files import WORKFLOWS_FOLDER
from fsc_orchestration.schedules.repo import SEED_NAME, SEED_PATHS

_OWNER_AND_REPO = re.compile(
    r"(?:\w+://[^/]+|[^/:]{2,}:)(?:.*/)?([\w-][\w.-]*/[\w.-]+?)(?:\.git)?/?", re.ASCII
)


def is_checkout(folder: Path) -> bool:
    return any((folder / mark).exists() for mark in (WORKFLOWS_FOLDER, "dbt_project.yml", *SEED_PATHS))


def checkout_around(csv: Path) -> Path | None:
    """Give the folder with a seed's workflow files. A CSV that merely lies in some repo has none."""
    if csv.name != SEED_NAME and csv.parent.name not in ("data", "seeds"):
        return None
    for folder in csv.parents:
        if (folder / WORKFLOWS_FOLDER).is_dir():
            return folder
        if (folder / ".git").exists() or (folder / "fsc.toml").exists():
            break
    return None


def origin_name(root: Path) -> str | None:
    """Give owner/repo from the checkout's origin. The URL itself may hold a token, and goes no further."""
    if not (root / ".git").exists():
        return None
    command = ["git", f"--git-dir={root / '.git'}", "config", "--local", "--get", "remote.origin.url"]
    try:
        url = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout.strip()
    except FileNotFoundError:
        return None
    return match[1] if (match := _OWNER_AND_REPO.fullmatch(url)) else None
