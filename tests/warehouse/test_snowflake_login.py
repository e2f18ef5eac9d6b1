from dataclasses import replace

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from fsc_orchestration.errors import UserError
from tests.warehouse.warehouses import run

PASSPHRASE = "open sesame"


@pytest.fixture(scope="module")
def locked_key():
    return rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(PASSPHRASE.encode()),
    )


def set_variables(snow, **variables):
    changed = {f"SNOWFLAKE_{name.upper()}": str(value) for name, value in variables.items()}
    snow.config = replace(snow.config, env={**snow.config.env, **changed})


def test_a_key_logs_in_from_a_file_or_a_variable(snow, locked_key):
    (file := snow.folder / "key.p8").write_bytes(locked_key)
    snow.record(run(1))

    set_variables(snow, password="", private_key_path=file, private_key_passphrase=PASSPHRASE)
    assert snow.export().slots == 1
    set_variables(snow, private_key_path="", private_key=locked_key.decode())
    assert snow.export().slots == 0


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        pytest.param({"account": ""}, "SNOWFLAKE_ACCOUNT is not set", id="no account"),
        pytest.param({"user": " "}, "SNOWFLAKE_USER is not set", id="blank user"),
        pytest.param({"password": ""}, "exactly one of", id="no secret"),
        pytest.param({"private_key": "hunter2"}, "exactly one of", id="two secrets"),
        pytest.param({"password": "", "private_key": "hunter2"}, "private key", id="not a key"),
        pytest.param({"password": "", "private_key_path": "hunter2"}, "private key", id="no key file"),
        pytest.param({"database": "a;b"}, "SNOWFLAKE_DATABASE", id="odd database"),
        pytest.param({"port": "https"}, "SNOWFLAKE_PORT", id="port that is no number"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is(snow, variables, named):
    set_variables(snow, **{"password": "hunter2"} | variables)

    with pytest.raises(UserError, match=named) as refusal:
        snow.export()

    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("passphrase", ["", "wrong"])
def test_a_key_that_stays_locked_names_the_passphrase(snow, locked_key, passphrase):
    set_variables(snow, password="", private_key=locked_key.decode(), private_key_passphrase=passphrase)

    with pytest.raises(UserError, match="SNOWFLAKE_PRIVATE_KEY_PASSPHRASE"):
        snow.export()
