"""Small manifests, with only the fields that matter to a test."""

import json
import os

from fsc_orchestration.config import load_config


def model(name, *parents, place=None, package="own", kind="model", materialized="table", **fields):
    """`place` is database.schema.alias. A parent is a node, or the name of a model."""
    database, schema, alias = (place or f"db.main.{name}").split(".")
    return {
        "unique_id": f"{kind}.{package}.{name}",
        "name": name,
        "resource_type": kind,
        "package_name": package,
        "original_file_path": f"models/{name}.sql",
        "database": database,
        "schema": schema,
        "identifier" if kind == "source" else "alias": alias,
        "config": {"materialized": materialized},
        "depends_on": {
            "nodes": [f"model.own.{p}" if isinstance(p, str) else p["unique_id"] for p in parents]
        },
        **fields,
    }


def source(place, **fields):
    return model(place.replace(".", "_"), place=place, kind="source", **fields)


def data_test(name, *parents, **fields):
    return model(name, *parents, kind="test", **fields)


def manifest(*nodes, version=12, **sections):
    content = {
        "metadata": {"dbt_schema_version": f"https://schemas.getdbt.com/dbt/manifest/v{version}.json"},
        "nodes": {},
        "sources": {},
        **sections,
    }
    for node in nodes:
        section = {"source": "sources", "function": "functions"}.get(node["resource_type"], "nodes")
        content.setdefault(section, {})[node["unique_id"]] = node
    return json.dumps(content).encode()


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def configure(folder, names, settings="", **env):
    """Give the config of the repos acme/<name>, each in the folder of its name."""
    repos = (f'[[repo]]\nname = "acme/{name}"\npath = "{name}"\n{settings}\n' for name in names)
    (folder / "fsc.toml").write_text("".join(repos))
    return load_config(folder / "fsc.toml", os.environ | env)


def fleet(folder, settings="", env=None, **manifests):
    for name, content in manifests.items():
        write_files(folder / name, {"dbt_project.yml": f"name: {name}"})
        if content is not None:
            write_files(folder / name, {"target/manifest.json": content})
    return configure(folder, manifests, settings, **(env or {}))
