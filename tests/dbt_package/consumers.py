"""A project of someone else's that uses the package."""

import shutil
from pathlib import Path

from tests.dbt_package.projects import Project

AWKWARD_PARAMS = {"sql_source": "pending_blocks", "limit": 10, "text": 'it\'s "$$"; \\ -- {{ 1 + 1 }} é'}


def consumer(folder, **env):
    project = Project(folder, **env).start("consumer")
    shutil.copytree(Path(__file__).with_name("consumer"), folder, dirs_exist_ok=True)
    return project
