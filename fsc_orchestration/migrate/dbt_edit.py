"""Edits to the dbt project of a repo that is being migrated."""

import posixpath
from pathlib import PurePosixPath

from fsc_orchestration.migrate.model import Checkout, Urgency
from fsc_orchestration.migrate.yaml_edit import Entries, with_entries
from fsc_orchestration.schedules.model import Mistake
from fsc_orchestration.schedules.yaml_tree import Node, parse_yaml

_PROJECT = "dbt_project.yml"


def _project_of(checkout: Checkout, path: str) -> tuple[str, str] | None:
    """Return the path and text of the dbt_project.yml nearest above a file."""
    for folder in PurePosixPath(path).parents:
        if text := checkout.text(file := (folder / _PROJECT).as_posix()):
            return file, text
    return None


def rebuild_seed_each_time(checkout: Checkout, csv: str) -> None:
    """A plain `dbt seed` refills the table that is there, so it would fail on a new column."""
    if not (project := _project_of(checkout, csv)):
        return
    file, text = project
    try:
        root = parse_yaml(text)
        keys = _seed_keys(root, posixpath.relpath(csv, posixpath.dirname(file) or "."))
        if not keys:
            return
        entries: Entries = {"+full_refresh": "true"}
        node = root
        for key in keys:
            node = node[key]
        if node["+full_refresh"].text.lower() == "true":
            return
        for key in reversed(keys):
            entries = {key: entries}
        checkout.edited[file] = with_entries(text, entries)
    except Mistake as why:
        raise Mistake(
            f"The seed must gain a column, and {file} could not be made to rebuild it (line {why.line}).",
            "Set +full_refresh: true for the seed there, and run this again.",
        ) from None
    what = "The seed gains a column, so it is set to +full_refresh, or the next `dbt seed` would fail."
    fix = "Remove that once it has run in each environment. A rebuilt table loses grants made by hand."
    line = checkout.edited[file][: checkout.edited[file].rindex(keys[-1])].count("\n") + 1
    checkout.report(file, Mistake(what, fix, line), Urgency.NOTE)


def _seed_keys(project: Node, csv: str) -> list[str]:
    """Return the keys under which dbt_project.yml configures a CSV, or none if dbt does not load it."""
    folders = [own.text for key in ("seed-paths", "data-paths") for own in project[key].children] or ["seeds"]
    for folder in map(posixpath.normpath, folders):
        if PurePosixPath(csv).is_relative_to(folder):
            return [
                "seeds",
                project["name"].text,
                *PurePosixPath(csv).relative_to(folder).with_suffix("").parts,
            ]
    return []
