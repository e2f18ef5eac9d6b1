"""A project of someone else's that uses the package."""

import shutil
from pathlib import Path

from tests.dbt_package.projects import Project

AWKWARD_PARAMS = {"sql_source": "pending_blocks", "limit": 10, "text": 'it\'s "$$"; \\ -- {{ 1 + 1 }} é'}
BODY_PARAMS = {"asked_by": "requested_in_body", "about": "requested_in_body"}


def consumer(folder, version, **env):
    project = Project(folder, version, **env).start("consumer")
    shutil.copytree(Path(__file__).with_name("consumer"), folder, dirs_exist_ok=True)
    return project
