"""Runs real dbt in a throwaway project."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

BUNDLED = Path(__file__).parents[2] / "dbt_project"
PROGRAMS = {"newest": Path(sys.executable).parent, "oldest": BUNDLED.parent / ".venv/oldest-dbt/bin"}


def publish(package, folder):
    """Commit a package to a new git repo, and return the entry of packages.yml that installs it."""
    subdirectory = f"dbt_project/{package}"
    shutil.copytree(BUNDLED / package, folder / subdirectory)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    steps = ["init", "add .", "commit -m release", "tag v0.1.0", "rm -r dbt_project", "commit -m later"]
    for step in steps:
        subprocess.run([*git, *step.split()], check=True, capture_output=True)
    return {"git": folder.as_uri(), "subdirectory": subdirectory, "revision": "v0.1.0"}


def copy_of_bundled(folder, **env):
    leftovers = shutil.ignore_patterns("target", "dbt_packages", "logs", "*.duckdb", "package-lock.yml")
    shutil.copytree(BUNDLED, folder, ignore=leftovers, dirs_exist_ok=True)
    shutil.copytree(BUNDLED / "fsc_views", folder / "dbt_packages/fsc_views")
    return Project(folder, **env).install_package()


class Project:
    def __init__(self, folder, version="newest", **env):
        if not (PROGRAMS[version] / "dbt").exists():
            pytest.skip("dbt 1.7 is not installed. Run `make oldest-dbt`.")
        self.folder, self.version = folder, version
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
        # dbt 1.7 does not read this variable by itself.
        target = """target: "{{ env_var('DBT_TARGET', 'duckdb') }}\""""
        profiles = (BUNDLED / "profiles.yml").read_text().replace("target: duckdb", target)
        return self.write(
            {"dbt_project.yml": f"name: {name}\nprofile: analytics\n", "profiles.yml": profiles}
        )

    def install_package(self):
        """Do what `dbt deps` does for a local package, and add the merge override."""
        shutil.copytree(BUNDLED / "fsc_utils", self.folder / "dbt_packages/fsc_utils")
        if not (self.folder / "packages.yml").exists():
            self.write({"packages.yml": json.dumps({"packages": [{"local": str(BUNDLED / "fsc_utils")}]})})
        return self.write({"macros/merge.sql": (BUNDLED / "macros/merge.sql").read_text()})

    def run(self, program, *arguments, status=0):
        command = [PROGRAMS[self.version] / program, *arguments]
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
