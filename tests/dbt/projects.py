"""Real dbt projects on DuckDB."""

from tests.dbt.manifests import write_files


def write_project(folder, files, database=None):
    """The project takes its folder's name, as does its database unless a path is given."""
    path = database or f"{folder.name}.duckdb"
    write_files(
        folder,
        {
            "dbt_project.yml": f"name: {folder.name}\nprofile: own\n",
            "profiles.yml": f"""\
own:
  target: prod
  outputs:
    prod: {{type: duckdb, path: "{path}"}}
    dev: {{type: duckdb, path: scratchpad.duckdb}}
""",
            **files,
        },
    )


def sources_file(name, database, *tables):
    listed = ", ".join(f"{{name: {table}}}" for table in tables)
    return f"sources:\n  - {{name: {name}, database: {database}, schema: MAIN, tables: [{listed}]}}\n"
