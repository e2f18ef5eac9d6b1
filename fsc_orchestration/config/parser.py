"""Reading fsc.toml, and explaining its mistakes."""

import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import fields

from fsc_orchestration.config.tables import (
    AlertSettings,
    File,
    GitHubSettings,
    LedgerSettings,
    Overlap,
    Policy,
    PublishedManifest,
    Repo,
    RepoSettings,
    Retention,
    WarehouseSettings,
)
from fsc_orchestration.errors import UserError
from fsc_orchestration.links import UiSettings
from fsc_orchestration.times import parse_duration

MAX_CONFIG_BYTES = 5_000_000
_REPO_NAME = re.compile(r"[\w-][\w.-]*/(?!\.+$)[\w.-]+", re.ASCII)
_UNKNOWN_KEY = re.compile(r"Object contains unknown field `(.*?)`(?: - at `(.*)`)?", re.DOTALL)
_DURATION_KEYS = {"max_late", "timeout", "remind_every", "dagster", "ledger"}
_PATH_KEYS = {"path", "ca_bundle", "profiles_dir", "home"}
_WHICH_DBT = {"dbt_executable", "dbt_requirements"}


def read_file(file: Path) -> File:
    try:
        if file.stat().st_size > MAX_CONFIG_BYTES:
            raise ValueError(
                f"it is larger than {MAX_CONFIG_BYTES:,} bytes. Check that it is the right file."
            )
        return _parse(tomllib.loads(file.read_text(encoding="utf-8-sig")), file.parent)
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}. Check FSC_CONFIG and the file's permissions.") from None
    except UnicodeDecodeError:
        raise UserError(f"{file}: it is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{file}: {error}. Put text in quotes, and Windows paths in 'single' ones.") from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UserError(f"{file}: {_explained(error)}") from None


def _explained(error: Exception) -> str:
    what = str(error).replace("`$.", "`").replace(".policy", "")
    if unknown := _UNKNOWN_KEY.fullmatch(what):
        key, table = unknown.groups()
        return f'{table or "the top of the file"} has no setting "{key}". {_hint(key)}'
    fix = " Numbers, true and false take no quotes." if "got `str`" in what else ""
    fix = fix or (" Put it in quotes." if "Expected `str" in what else "")
    return f"{what.rstrip('.')}.{fix}"


def _hint(key: str) -> str:
    homes: list[tuple[str, type[Struct]]] = [
        ("[[repo]] or [defaults]", Policy),
        ("[[repo]] or [defaults]", RepoSettings),
        ("[[repo]]", Repo),
        ("a manifest's { }", PublishedManifest),
        ("[github]", GitHubSettings),
        ("[alerts]", AlertSettings),
        ("[ledger]", LedgerSettings),
        ("[retention]", Retention),
        ("[warehouse]", WarehouseSettings),
        ("[ui]", UiSettings),
    ]
    hints = {name: "[[repo]]" if name == "repo" else f"[{name}]" for name in File.__struct_fields__}
    for heading, table in homes:
        hints = {each.encode_name: f"{each.encode_name}, under {heading}" for each in fields(table)} | hints
    del hints["policy"]
    close = get_close_matches(key[:100].lower(), hints, n=1, cutoff=0.75)
    return f"Did you mean {hints[close[0]]}?" if close else "docs/configuration.md lists the settings."


def _parse(raw: dict[str, Any], folder: Path) -> File:
    repos = raw.get("repo", [])
    if not isinstance(repos, list) or not all(isinstance(repo, dict) for repo in repos):
        raise ValueError("each repo needs a [[repo]] heading, with two pairs of brackets.")
    for table in (*repos, *raw.values()):
        if isinstance(table, dict):
            _read_typed_text(table, folder)
    defaults = raw.get("defaults", {})
    # First, or its mistakes would be blamed on a repo.
    raw["defaults"] = _with_defaults(defaults, {}) if isinstance(defaults, dict) else defaults
    msgspec.convert({"defaults": raw["defaults"]}, File)
    settings = msgspec.convert(raw | {"repo": [_with_defaults(repo, defaults) for repo in repos]}, File)
    _check_repo_names(settings.repo)
    _check_token_holders(settings)
    return settings


def _with_defaults(own: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Merge a repo's table over [defaults], and gather the keys of its policy."""
    inherited = {
        key: value for key, value in defaults.items() if key not in _WHICH_DBT or not own.keys() & _WHICH_DBT
    }
    table = inherited | own
    if isinstance(own.get("env"), dict):
        table["env"] = defaults.get("env", {}) | own["env"]
    table["policy"] = {key: table.pop(key) for key in Policy.__struct_fields__ if key in table}
    return table


def _read_typed_text(table: dict[str, Any], folder: Path) -> None:
    """Turn what people write into the settings' types, in place: durations, paths, and lists of one."""
    for key, value in table.items():
        if key in _DURATION_KEYS:
            try:
                table[key] = parse_duration(str(value))
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None
        elif key in _PATH_KEYS and isinstance(value, str):
            table[key] = (folder / Path(value).expanduser()).resolve()
        elif key == "overlap" and isinstance(value, str):
            table[key] = value.strip().lower()
            if table[key] not in list(Overlap):
                raise ValueError(f'overlap cannot be "{value}". Write one of: {", ".join(Overlap)}.')
        elif key == "name" and isinstance(value, str):
            table[key] = value.strip()
        elif key in {"manifest", "dbt_projects"} and not isinstance(value, list):
            table[key] = [value]
        elif key == "env" and isinstance(value, dict):
            table[key] = {name: str(v).lower() if isinstance(v, int) else v for name, v in value.items()}


def _check_repo_names(repos: tuple[Repo, ...]) -> None:
    seen = set()
    for repo in repos:
        if not _REPO_NAME.fullmatch(repo.name):
            raise ValueError(f'"{repo.name}" is not a repo name. Write owner/repo, as in "acme/models".')
        if repo.name.lower() in seen:
            raise ValueError(f'"{repo.name}" is listed twice, which would run it twice. Remove one.')
        seen.add(repo.name.lower())


def _check_token_holders(settings: File) -> None:
    """A misspelt name would leave its repos with the default credentials, and nobody would know."""
    known = {name.lower() for repo in settings.repo for name in (repo.name, repo.name.partition("/")[0])}
    if unknown := sorted(settings.github.tokens.keys() - known):
        raise ValueError(f'[github.tokens] has "{unknown[0]}", which is no [[repo]], nor the owner of one.')
