"""The files that we keep about each dbt project, in the state folder."""

import os
import uuid
from pathlib import Path

from fsc_orchestration.config import Config, Repo


def repo_folder(config: Config, repo: Repo) -> Path:
    folder = config.make_home() / "dbt" / repo.name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def write_whole(path: Path, content: bytes) -> None:
    """A reader sees the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
