"""What the package sends to Snowflake: run on fakesnow where that can run it, and otherwise parsed."""

import json
import re
from functools import cache
from uuid import UUID

import pytest
import sqlglot
from sqlglot import exp

from tests.dbt_package.consumers import AWKWARD_PARAMS, consumer
from tests.dbt_package.snowflake_stand_in import snowflake_stand_in

TOP_LEVEL_VARS = {
    "config": {},
    "API_INTEGRATION": "{{ target.name }}_api",
    "EXTERNAL_FUNCTION_URI": "top.example.invalid/",
    "ROLES": '["reader"]\n',
}

on_newest = pytest.mark.parametrize("sent_by", ["newest"], indirect=True)
on_oldest = pytest.mark.parametrize("sent_by", ["oldest"], indirect=True)


@pytest.fixture(scope="module", params=["newest", "oldest"])
def sent_by(request, tmp_path_factory):
    with snowflake_stand_in() as snowflake:
        project = consumer(tmp_path_factory.mktemp("consumer"), request.param, **snowflake.env)
        profiles = project.install_package().folder / "profiles.yml"
        profiles.write_text(
            profiles.read_text().replace("snowflake:", "snowflake: &same") + "    prod: *same\n"
        )
        snowflake.answers["select note_call("] = "select 1"
        for schema in ("utils", "_live", "live"):
            snowflake.query(f"create schema {schema}")
        snowflake.refused = r"create schema.* (utils|_?live)$"
        # fakesnow cannot call a function written in SQL.
        left_out = ["prices"] if request.param == "newest" else ["prices", "with_tax", "doubled"]

        @cache
        def run(*arguments, has_top_level_vars=False):
            snowflake.statements.clear()
            variables = (TOP_LEVEL_VARS if has_top_level_vars else {}) | {
                "UPDATE_UDFS_AND_SPS": True,
                "STREAMLINE_INVOKE_STREAMS": True,
            }
            project.dbt("run", *arguments, "--exclude", *left_out, **variables)
            return list(snowflake.statements)

        yield run


@pytest.fixture
def plain_run(sent_by):
    return sent_by()


def matching(statements, pattern):
    return [text for text in statements if re.search(pattern, text, re.I)]


def functions(statements, name):
    """Give each overload's parsed body, by its parameters' names."""
    bodies = {}
    for text in matching(statements, rf"create or replace function {name}\("):
        create = sqlglot.parse_one(text, dialect="snowflake")
        parameters = tuple(parameter.name for parameter in create.this.expressions)
        bodies[parameters] = sqlglot.parse_one(create.expression.this, dialect="snowflake")
    return bodies


def test_livequery_is_not_deployed_unless_selected(plain_run):
    assert matching(plain_run, "udf_hex_to_int")
    assert not matching(plain_run, "udf_api")


def test_params_reach_snowflake_as_one_string(plain_run):
    calls = [
        sqlglot.parse_one(text, "snowflake") for text in matching(plain_run, r"^select note_call.*\)\)$")
    ]

    params = [json.loads(call.find(exp.Literal).this) for call in calls]

    assert sorted(params, key=len) == [{"sql_source": "pending_logs"}, AWKWARD_PARAMS]


def test_a_call_in_a_body_is_guarded_by_its_target_and_skips_a_model_not_yet_built(plain_run):
    (text,) = matching(plain_run, "^select note_call.* as first_row$")

    assert sqlglot.parse_one(text, "snowflake").find(exp.Table).name == "nothing_pending"


def test_the_query_tag_names_the_model_and_drops_a_tag_that_would_not_fit(plain_run):
    statements = matching(plain_run, "^alter session set query_tag")
    tags = [json.loads(sqlglot.tokenize(text, "snowflake")[-1].text) for text in statements]

    (invocation,) = {tag.pop("invocation_id") for tag in tags}

    assert UUID(invocation)
    assert {"project": "consumer", "model": "blocks", "dbt_tags": ["it's", "core"]} in tags


@on_newest
def test_a_routines_closing_semicolon_and_comments_are_left_out(plain_run):
    (udf,) = matching(plain_run, r"create or replace function \S+with_tax")
    (procedure,) = matching(plain_run, r"create or replace procedure \S+doubled")

    assert udf.split("$$")[1].strip() == "amount * (1 + rate)"
    assert re.search(r"'; -- kept' as note\s+\);\s+begin", procedure)


@on_newest
def test_a_udf_without_a_return_type_gets_its_bodys(plain_run):
    (text,) = matching(plain_run, r"create or replace function \S+with_tax")

    create = sqlglot.parse_one(text, dialect="snowflake")

    assert [parameter.name for parameter in create.this.expressions] == ["amount", "rate"]
    assert create.find(exp.ReturnsProperty).this.expressions[1].name == "4"
    assert matching(plain_run, r"^comment on function \S+with_tax\(number.*is 'Adds the buyer''s tax.'")


@on_newest
def test_core_deploys_udf_api_with_the_dev_settings(sent_by):
    sent = sent_by("-s", "fsc_utils,tag:core")

    (external,) = matching(sent, "create or replace external function _live.udf_api")
    forms = functions(sent, "live.udf_api")

    assert external.endswith("api_integration = dev_api\nas 'https://dev.example.invalid/stage/udf_api'")
    assert ("method", "url", "headers", "data", "secret_name") in forms
    assert len(forms) == 6
    for parameters, body in forms.items():
        assert {column.name for column in body.find_all(exp.Column)} == set(parameters)
        assert len(body.expression.expressions) == 6
    assert len(matching(sent, "^grant usage on function live.udf_api.* to role (analyst|loader)$")) == 12
    assert not matching(sent, "grant.*_live|workflow_dispatches")


@on_newest
def test_the_second_tag_adds_dispatches_with_the_targets_own_settings(sent_by):
    sent = sent_by("-s", "fsc_utils,tag:core", "fsc_utils,tag:github", "--target", "prod")

    body = functions(sent, "github_actions.workflow_dispatches")["owner", "repo", "workflow", "body"]

    assert "'/actions/workflows/' || workflow || '/dispatches'" in body.sql("snowflake")
    assert matching(sent, "api_integration = prod_api\nas 'https://prod.example.invalid/udf_api'")
    assert not matching(sent, "^grant")
    assert matching(sent, "create schema if not exists github_actions$")


@on_oldest
def test_top_level_vars_serve_where_there_is_no_block(sent_by):
    sent = sent_by("-s", "fsc_utils,tag:core", has_top_level_vars=True)

    assert matching(sent, "api_integration = snowflake_api\nas 'https://top.example.invalid/udf_api'")
    assert len(matching(sent, "^grant usage on function live.udf_api.* to role reader$")) == 6
