"""What the package sends to Snowflake: run on fakesnow where that can run it, and otherwise parsed."""

import json
import re

import pytest
import sqlglot
from sqlglot import exp

from tests.dbt_package.consumers import AWKWARD_PARAMS, consumer
from tests.dbt_package.snowflake_stand_in import snowflake_stand_in


@pytest.fixture(scope="module")
def sent_by(tmp_path_factory):
    with snowflake_stand_in() as snowflake:
        project = consumer(tmp_path_factory.mktemp("consumer"), **snowflake.env).install_package()
        profiles = project.folder / "profiles.yml"
        profiles.write_text(
            profiles.read_text().replace("snowflake:", "snowflake: &same") + "    prod: *same\n"
        )
        snowflake.answers["select note_call("] = "select 1"

        def run(*arguments):
            snowflake.statements.clear()
            project.dbt("run", *arguments, UPDATE_UDFS_AND_SPS=True, STREAMLINE_INVOKE_STREAMS=True)
            return list(snowflake.statements)

        yield run


@pytest.fixture(scope="module")
def plain_run(sent_by):
    # fakesnow cannot call a function written in SQL.
    return sent_by("--exclude", "prices")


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
        sqlglot.parse_one(text, dialect="snowflake") for text in matching(plain_run, "^select note_call")
    ]

    params = [json.loads(call.find(exp.Literal).this) for call in calls]

    assert sorted(params, key=len) == [{"sql_source": "pending_logs"}, AWKWARD_PARAMS]


def test_a_udf_without_a_return_type_gets_its_bodys(plain_run):
    (text,) = matching(plain_run, r"create or replace function \S+with_tax")

    create = sqlglot.parse_one(text, dialect="snowflake")

    assert [parameter.name for parameter in create.this.expressions] == ["amount", "rate"]
    assert create.find(exp.ReturnsProperty).this.expressions[1].name == "4"
    assert matching(plain_run, r"^comment on function \S+with_tax\(number.*is 'Adds the buyer''s tax.'")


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


def test_the_second_tag_adds_dispatches_with_the_targets_own_settings(sent_by):
    sent = sent_by("-s", "fsc_utils,tag:core", "fsc_utils,tag:github", "--target", "prod")

    body = functions(sent, "github_actions.workflow_dispatches")["owner", "repo", "workflow", "body"]

    assert "'/actions/workflows/' || workflow || '/dispatches'" in body.sql("snowflake")
    assert matching(sent, "api_integration = prod_api\nas 'https://prod.example.invalid/udf_api'")
    assert not matching(sent, "^grant")
