"""One redactor serves alerts, dbt's output and logs."""

import pytest

from fsc_orchestration.config import AlertSettings
from fsc_orchestration.ledger.model import Diagnosis
from fsc_orchestration.testing.github import Outcome
from fsc_orchestration.text import hide_secrets

ENV = {
    "SNOWFLAKE_PASS": "Winter/2027!",
    "DEPLOY_KEY": "b3BlbnNzaC1rZXk",
    "MYSQL_PWD": "my-sql-word",
    "WAREHOUSE_DSN": "postgresql://loader:p%40ssphrase@db.internal/dw",
    "TEAM": "json://127.0.0.1:9/first-hook, json://127.0.0.1:9/second-hook",
    "SNOWFLAKE_ROLE": "transformer",
    "SKIP_TOKEN_CHECK": "true",
}
HIDDEN = {
    "a password": ("login with Winter/2027! failed", "login with *** failed"),
    "the same, in a URL": ("GET /login/Winter%2F2027%21", "GET /login/***"),
    "a key": ("key b3BlbnNzaC1rZXk", "key ***"),
    "a _PWD": ("-pmy-sql-word", "-p***"),
    "a URL's password": ("https://bob:unheard-of@host/x", "https://***@host/x"),
    "a variable's URL's password": ("bad password p@ssphrase", "bad password ***"),
    "?apikey=": ("https://host/v1?apikey=abc123&page=2", "https://host/v1?apikey=***&page=2"),
    "a signed link": ("https://host/f?v=1&X-Amz-Signature=9f2", "https://host/f?v=1&X-Amz-Signature=***"),
    "a bearer token": ("Authorization: Bearer eyJhbGciOiJSUzI1NiJ9.e30", "Authorization: Bearer ***"),
    "one URL of a route": ("curl json://127.0.0.1:9/second-hook", "curl ***"),
}


@pytest.mark.parametrize(("text", "shown"), HIDDEN.values(), ids=HIDDEN)
def test_an_alert_hides(rig, hook, text, shown):
    rig.configure(env=ENV, alerts=AlertSettings(routes={"growth": "TEAM"}))
    rig.diagnosis = Diagnosis(error=text)
    rig.schedule("ingest,0 * * * *", script=Outcome("failure"))
    rig.run_until("10:00:30")

    assert f"Error: {shown}\n" in hook.bodies[0].replace("\u200b", "")


@pytest.mark.parametrize(
    "text",
    [
        "role transformer is true",
        "https://github.com/acme/models/actions/runs/1?check_suite_focus=true",
        "merge on unique_key=order_id",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert hide_secrets(text, ENV) == text
