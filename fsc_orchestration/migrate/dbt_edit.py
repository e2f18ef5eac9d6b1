"""Edits to the dbt project of a repo that is being migrated."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from fsc_orchestration.errors import UserError
from fsc_orchestration.migrate.model import UNKNOWN_OWNER, Checkout, Urgency
from fsc_orchestration.migrate.yaml_edit import Entries, with_entries, with_item
from fsc_orchestration.schedules.model import Mistake
from fsc_orchestration.schedules.yaml_tree import Node, parse_yaml

_PROJECT = "dbt_project.yml"
_VIEWS = "fsc_views"
_VIEWS_FOLDER = f"dbt_project/{_VIEWS}"
_CALLS_A_VIEW = re.compile(
    r"\{\{-?\s*+(\w+)\.gha_task(?:s|_history|_schedule|_performance|_current_status)_view\(\s*+\)\s*+-?\}\}"
)


@dataclass(frozen=True)
class ViewsPackage:
    """Where dbt gets fsc_views from."""

    url: str
    revision: str

    @staticmethod
    def parse(text: str) -> ViewsPackage:
        url, _, revision = (part.strip() for part in text.rpartition("#"))
        if not url or not revision:
            raise UserError("--views is this project's git URL, a #, and a tag or a commit of it.")
        if re.match(r"https?://[^/{]*@", url):
            raise UserError(
                "--views would be committed, so it may hold no token. Use {{ env_var(...) }} for one."
            )
        return ViewsPackage(url, revision)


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
    checkout.report(file, Mistake(what, fix, node.line), Urgency.NOTE)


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


def move_views(checkout: Checkout, texts: Mapping[str, str], package: ViewsPackage | None) -> None:
    """Point the models that report on the Snowflake tasks at our package, or offer to."""
    by_project: dict[str, list[str]] = defaultdict(list)
    for path, text in texts.items():
        is_old = any(call[1] != _VIEWS for call in _CALLS_A_VIEW.finditer(text))
        if path.endswith(".sql") and is_old and (project := _project_of(checkout, path)):
            by_project[project[0]].append(path)
    for project_file, models in by_project.items():
        if package is None:
            what = "This repo's gha_task views read the Snowflake tasks, and will go stale once those stop."
            fix = f"Add --views URL#REVISION to install {_VIEWS} and make that their macros' prefix."
            checkout.report(models[0], Mistake(what, fix), Urgency.NOTE)
            continue
        try:
            checkout.edited |= _with_views(checkout, project_file, package)
        except Mistake as why:
            what = f"The gha_task views are left alone, since {_VIEWS} could not be added to this project."
            checkout.report(project_file, Mistake(what, why.fix), Urgency.ACT)
            continue
        for path in models:
            checkout.edited[path] = _CALLS_A_VIEW.sub(
                lambda call: call[0].replace(f"{call[1]}.", f"{_VIEWS}.", 1), checkout.text(path) or ""
            )
        what = f"The gha_task views now come from {_VIEWS}, which reads the scheduler's export."
        fix = "Run `dbt deps`. If the export is in another database, name it in the var fsc_export_database."
        checkout.report(project_file, Mistake(what, fix), Urgency.ACT)


def _with_views(checkout: Checkout, project_file: str, package: ViewsPackage) -> dict[str, str]:
    """Return the project's files with the package installed, and told which repo's rows to show."""
    if checkout.name.startswith(f"{UNKNOWN_OWNER}/"):
        raise Mistake("", "Pass --owner, since the views need the repo's name.")
    lists = (
        posixpath.join(posixpath.dirname(project_file), name) for name in ("packages.yml", "dependencies.yml")
    )
    edited = {project_file: checkout.text(project_file) or ""}
    if not parse_yaml(edited[project_file])["vars"].pair("fsc_repo"):
        edited[project_file] = with_entries(edited[project_file], {"vars": {"fsc_repo": checkout.name}})
    for path in lists:
        if installed := parse_yaml(text := checkout.text(path) or "")["packages"].children:
            if not any(_VIEWS in own.text for item in installed for own in item.scalars()):
                item = {"git": package.url, "subdirectory": _VIEWS_FOLDER, "revision": package.revision}
                edited[path] = with_item(text, "packages", item)
            return edited
    raise Mistake("", "Give it a packages.yml that lists its packages, and run this again.")
