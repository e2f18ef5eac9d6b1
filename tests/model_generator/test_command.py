"""The real command, and then real dbt on what it wrote."""

import json

import pytest

from tests.dbt_package.projects import Project
from tests.dbt_package.snowflake_stand_in import snowflake_stand_in
from tests.model_generator.samples import AWKWARD, AWKWARD_KEYS, ORDER_VALUES, ORDERS, by_column


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path).start("shop")


def test_models_from_files_and_tables_build_and_give_the_values(project):
    project.write(
        {
            "orders.jsonl": "\n".join(ORDERS),
            "odd {keys}.jsonl": AWKWARD,
            "models/sources.yml": "sources: [{name: app, schema: raw, tables: [{name: Events}]}]",
        }
    )
    with project.connect() as connection:
        connection.execute("create schema raw")
        connection.execute(
            "create table raw.events as select 7 as _extract_timestamp, 1 as n, unnest(?)::json as body",
            [ORDERS],
        )

    project.run("fsc", "generate-model", "orders.jsonl")
    project.run("fsc", "generate-model", "odd {keys}.jsonl")
    project.run("fsc", "generate-model", "--table", "raw.events")
    log = project.dbt("build")

    assert "deprecat" not in log.lower()
    assert project.artifact("manifest")["parent_map"]["model.shop.stg_events"] == ["source.shop.app.Events"]
    assert project.query("from stg_odd_keys") == [tuple(range(len(AWKWARD_KEYS)))]
    with project.connect() as connection:
        assert by_column(connection.execute("from stg_orders")) == ORDER_VALUES
        events = by_column(connection.execute("from stg_events"))
    assert events.popitem() == ("_extract_timestamp", [7, 7])
    assert list(events.values()) == list(ORDER_VALUES.values())


def test_check_exits_1_once_a_column_is_added(project):
    project.write({"a.jsonl": '{"id": 1}'}).run("fsc", "generate-model", "a.jsonl")
    assert "matches" in project.run("fsc", "generate-model", "a.jsonl", "--check")

    project.write({"a.jsonl": '{"id": 1, "user": {"age": 2}}'})
    report = project.run("fsc", "generate-model", "a.jsonl", "--check", "--json", status=1)

    assert json.loads(report) == [
        {"change": "added", "column": "user_age", "path": ["user", "age"], "was": None, "now": "bigint"}
    ]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        pytest.param("select '{}' as a, '{}' as b", "with --column. It has a, b.", id="two candidates"),
        pytest.param("select '{}' as a from range(1000001)", "over 1,000,000 rows", id="too long"),
    ],
)
def test_a_table_that_needs_a_choice_asks_for_it(project, table, message):
    project.query(f"create view events as {table}")

    assert message in project.run("fsc", "generate-model", "--table", "main.events", status=1)


def test_a_model_from_a_variant_column_builds_on_fakesnow(tmp_path):
    with snowflake_stand_in() as snowflake:
        project = Project(tmp_path, **snowflake.env).start("shop")
        snowflake.query("create table events (id int, body variant)")
        record = '{"order": 7, "price": 1.25, "user": {"zip": "007"}, "tags": ["a"]}'
        snowflake.query("insert into events select 1, parse_json(%s)", [record])

        written = json.loads(project.run("fsc", "generate-model", "--table", "dev.events", "--json"))
        project.dbt("build")

        assert written["columns"]["tags"] == "variant"
        assert snowflake.query('select "ORDER", price, user_zip, tags[0]::varchar from stg_events') == [
            (7, 1.25, "007", "a")
        ]
