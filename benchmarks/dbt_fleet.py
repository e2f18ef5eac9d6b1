"""dbt manifests of a fleet's size and shape, made up from a seed.

    write_manifests(folders)               # 12,000 models and 50,000 tests, spread over the folders
    break_manifest(folders[-1])

Sources name other repos' models in upper case, some of them close cycles, and every repo has the same models
from one package.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Any

MODELS, TESTS, COLUMNS = 12_000, 50_000, 10
MANIFEST = "target/manifest.json"
_SOURCES_A_REPO = 15
_SQL = "select block_number, tx_hash, amount\nfrom somewhere\nwhere _inserted_at >= current_date\n" * 15
_TEST_KINDS = ("not_null", "unique")


def write_manifests(folders: Sequence[Path], models: int = MODELS, tests: int = TESTS, seed: int = 0) -> None:
    random = Random(seed)
    for number, folder in enumerate(folders):
        content = _manifest(random, number, len(folders), models // len(folders), tests // len(folders))
        (folder / MANIFEST).parent.mkdir(parents=True, exist_ok=True)
        (folder / MANIFEST).write_text(json.dumps(content))


def break_manifest(folder: Path) -> None:
    whole = (folder / MANIFEST).read_bytes()
    (folder / MANIFEST).write_bytes(whole[: len(whole) // 2])


def _manifest(random: Random, repo: int, repos: int, models: int, tests: int) -> dict[str, Any]:
    sources = [
        _source(repo, number, random.randrange(repos), random.randrange(models))
        for number in range(_SOURCES_A_REPO)
    ]
    built: list[dict[str, Any]] = []
    for number in range(models):
        parents = random.sample(built[-30:], min(2, number))
        if random.random() < 0.03 or not parents:
            parents.append(random.choice(sources))
        built.append(_model(repo, number, parents))
    nodes = [*built, *(_test(built[number % models], number // models) for number in range(tests))]
    children: dict[str, list[str]] = {node["unique_id"]: [] for node in (*nodes, *sources)}
    for node in nodes:
        for parent in node["depends_on"]["nodes"]:
            children[parent].append(node["unique_id"])
    empty = ("macros", "exposures", "metrics", "groups", "group_map", "selectors", "disabled", "unit_tests")
    return {
        "metadata": {
            "dbt_schema_version": "https://schemas.getdbt.com/dbt/manifest/v12.json",
            "dbt_version": "1.11.0",
            "project_name": f"chain{repo}",
            "project_id": f"{repo:032x}",
            "adapter_type": "snowflake",
        },
        "nodes": {node["unique_id"]: node for node in nodes},
        "sources": {source["unique_id"]: source for source in sources},
        "parent_map": {node["unique_id"]: node["depends_on"]["nodes"] for node in (*nodes, *sources)},
        "child_map": children,
        **{section: {} for section in empty},
    }


def _place(number: int) -> tuple[str, str]:
    return ("bronze", "silver", "core")[number % 3], f"table_{number}"


def _node(
    kind: str, package: str, name: str, database: str, schema: str, parents: Sequence[dict[str, Any]]
) -> dict[str, Any]:
    return {
        "unique_id": f"{kind}.{package}.{name}",
        "resource_type": kind,
        "package_name": package,
        "name": name,
        "fqn": [package, schema, name],
        "database": database,
        "schema": schema,
        "path": f"{schema}/{name}.sql",
        "original_file_path": f"models/{schema}/{name}.sql",
        "checksum": {"name": "sha256", "checksum": "0" * 64},
        "config": {"enabled": True, "materialized": kind, "meta": {}, "tags": []},
        "tags": [],
        "meta": {},
        "description": "",
        "columns": {},
        "depends_on": {"macros": [], "nodes": [parent["unique_id"] for parent in parents]},
    }


def _source(repo: int, number: int, of_repo: int, of_model: int) -> dict[str, Any]:
    schema, alias = _place(of_model)
    node = _node("source", f"chain{repo}", f"read_{number}", f"CHAIN{of_repo}", schema.upper(), [])
    return node | {"source_name": "others", "identifier": alias.upper(), "relation_name": alias.upper()}


def _model(repo: int, number: int, parents: Sequence[dict[str, Any]]) -> dict[str, Any]:
    schema, alias = _place(number)
    package = "shared" if number % 2 else f"chain{repo}"
    node = _node("model", package, f"{schema}__{alias}", f"chain{repo}", schema, parents)
    node["config"]["materialized"] = "view" if schema == "core" else "incremental"
    columns = {
        f"column_{n}": {
            "name": f"column_{n}",
            "description": f"What column {n} of {alias} holds, in a sentence of the usual length.",
            "data_type": "NUMBER",
            "meta": {},
            "tags": [],
        }
        for n in range(COLUMNS)
    }
    return node | {
        "alias": alias,
        "relation_name": f"chain{repo}.{schema}.{alias}",
        "description": f"One row for each thing in {alias}, updated every hour.",
        "tags": [schema, f"every_{number % 4 + 1}h"],
        "columns": columns,
        "raw_code": _SQL,
    }


def _test(model: dict[str, Any], number: int) -> dict[str, Any]:
    kind, column = _TEST_KINDS[number % 2], f"column_{number // 2}"
    name = f"{kind}_{model['name']}_{column}"
    return _node("test", model["package_name"], name, model["database"], "audit", [model]) | {
        "alias": name,
        "attached_node": model["unique_id"],
        "column_name": column,
        "test_metadata": {"name": kind, "kwargs": {"column_name": column}, "namespace": None},
        "raw_code": f"{{{{ test_{kind}(**_dbt_generic_test_kwargs) }}}}",
    }
