"""Finding the DuckDB files that a dbt command will open."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from jinja2 import TemplateError
from jinja2.sandbox import SandboxedEnvironment

from fsc_orchestration.dbt.commands import Command
from fsc_orchestration.dbt.project import Project


def read_settings(file: Path) -> dict[str, Any]:
    """Read one of dbt's YAML files. Whatever is wrong with it is left for dbt to explain."""
    try:
        settings = yaml.safe_load(file.read_bytes())
    except (OSError, yaml.YAMLError, ValueError):
        return {}
    return settings if isinstance(settings, dict) else {}


def profiles_file(project: Project, command: Command) -> Path:
    if named := command.option("--profiles-dir") or project.env.get("DBT_PROFILES_DIR"):
        return project.folder / Path(named).expanduser() / "profiles.yml"
    own = project.folder / "profiles.yml"
    return own if own.exists() else Path.home() / ".dbt" / "profiles.yml"


def duckdb_files(project: Project, command: Command) -> list[Path]:
    """Sorted, so that two commands which share several files take their turns in the same order."""
    env, variables = project.env, command.mapping("--vars")
    try:
        named = read_settings(project.folder / "dbt_project.yml")["profile"]
        name = command.option("--profile") or env.get("DBT_PROFILE") or render(named, env, variables)
        profile = read_settings(profiles_file(project, command))[name]
        target = project.target(command) or env.get("DBT_TARGET")
        output = profile["outputs"][target or render(profile.get("target", "default"), env, variables)]
        if render(output["type"], env, variables) != "duckdb":
            return []
        paths = [render(each.get("path", ""), env, variables) for each in (output, *output.get("attach", ()))]
    except (LookupError, TypeError, AttributeError, TemplateError):
        return []  # dbt will refuse this profile too, with a better message.
    files = (
        path for path in paths if path and not path.startswith((":memory:", "md:")) and "://" not in path
    )
    return sorted({(project.folder / Path(path).expanduser()).resolve() for path in files})


def render(setting: object, env: Mapping[str, str], variables: Mapping[str, Any]) -> str:
    jinja = SandboxedEnvironment()
    jinja.filters.update(as_text=str, as_native=str)
    return jinja.from_string(str(setting)).render(
        env_var=lambda name, default="": env.get(name, default),
        var=lambda name, default="": variables.get(name, default),
    )
