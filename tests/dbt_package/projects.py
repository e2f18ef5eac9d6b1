"""Runs real dbt in a throwaway project."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb

BUNDLED = Path(__file__).parents[2] / "dbt_project"


class Project:
    def __init__(self, folder, **env):
        self.folder = folder
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("DBT_", "SNOWFLAKE_PRIVATE"))
        } | env

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        return self

    def start(self, name):
        """Lay out an empty project with the bundled one's targets."""
        return self.write(
            {
                "dbt_project.yml": f"name: {name}\nprofile: analytics\n",
                "profiles.yml": (BUNDLED / "profiles.yml").read_text(),
            }
        )

    def install_package(self):
        """Do what `dbt deps` does for a local package, and add the merge override."""
        shutil.copytree(BUNDLED / "fsc_utils", self.folder / "dbt_packages/fsc_utils")
        return self.write({"macros/merge.sql": (BUNDLED / "macros/merge.sql").read_text()})

    def run(self, program, *arguments, status=0):
        command = [Path(sys.executable).with_name(program), *arguments]
        done = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def dbt(self, *arguments, status=0, **variables):
        given = ["--vars", json.dumps(variables)] if variables else []
        return self.run("dbt", "--no-use-colors", *arguments, *given, status=status)

    def artifact(self, name):
        return json.loads((self.folder / "target" / f"{name}.json").read_text())

    def results(self):
        return {each["unique_id"].split(".")[2]: each for each in self.artifact("run_results")["results"]}

    def connect(self):
        return duckdb.connect(self.folder / "analytics.duckdb")

    def query(self, sql):
        with self.connect() as connection:
            return connection.execute(sql).fetchall()
