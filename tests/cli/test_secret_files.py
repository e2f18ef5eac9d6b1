import pytest

from fsc_orchestration.config import load_config
from fsc_orchestration.errors import UserError
from fsc_orchestration.text import hide_secrets

SETTINGS = """
[[repo]]
name = "acme/models"
env = { LOGIN = "${FOR_DBT}" }
[github.tokens]
acme = "FOR_ACME"
[alerts.routes]
acme = "FOR_TEAM"
"""


@pytest.fixture
def load(tmp_path):
    def load(name, content, **env):
        (tmp_path / "fsc.toml").write_text(SETTINGS)
        (tmp_path / "secret").write_bytes(content)
        return load_config(tmp_path / "fsc.toml", {f"{name}_FILE": str(tmp_path / "secret"), **env})

    return load


@pytest.mark.parametrize(
    "name",
    [
        *(
            "GITHUB_TOKEN",
            "GITHUB_APP_PRIVATE_KEY",
            "FSC_DATABASE_URL",
            "FSC_ALERT_URLS",
            "FSC_HEARTBEAT_URL",
        ),
        *("SNOWFLAKE_PASSWORD", "SNOWFLAKE_PRIVATE_KEY_PASSPHRASE", "FOR_DBT", "FOR_ACME", "FOR_TEAM"),
    ],
)
def test_a_secret_comes_from_its_file_and_is_hidden(load, name):
    config = load(name, b"open-sesame \r\n", **{name: ""})

    assert config.env[name] == "open-sesame "
    assert hide_secrets("tried open-sesame.", config.env) == "tried ***."


def test_another_programs_file_variable_is_left_alone(load):
    assert list(load("SNOWFLAKE_PRIVATE_KEY", b"key").env) == ["SNOWFLAKE_PRIVATE_KEY_FILE"]


@pytest.mark.parametrize(
    ("content", "env", "message"),
    [
        pytest.param(b"x", {"FSC_DATABASE_URL": "open-sesame"}, "both set", id="both"),
        pytest.param(
            b"x", {"FSC_DATABASE_URL_FILE": "open-sesame"}, "No such file", id="the secret as a path"
        ),
        pytest.param(b"\n", {}, "is empty", id="empty"),
        pytest.param(b"\xff", {}, "not UTF-8", id="binary"),
        pytest.param(b"x" * 65_537, {}, "too long", id="huge"),
    ],
)
def test_a_file_that_cannot_be_used_is_an_error_that_quotes_no_value(load, content, env, message):
    with pytest.raises(UserError, match=message) as error:
        load("FSC_DATABASE_URL", content, **env)

    assert "FSC_DATABASE_URL_FILE" in str(error.value)
    assert "open-sesame" not in str(error.value)
