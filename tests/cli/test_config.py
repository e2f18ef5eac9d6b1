from datetime import timedelta

import pytest

from fsc_orchestration.config import Overlap, load_config
from fsc_orchestration.errors import UserError
from fsc_orchestration.text import hide_secrets

CLEAN = """\
[defaults]
max_late = "2h"
retries = 1

[[repo]]
name = "acme/models"
path = "../models"
overlap = "skip"
retries = 3
"""


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "fsc.toml").write_bytes(text.encode(encoding))
    return load_config(tmp_path / "fsc.toml", {})


def test_a_repo_overrides_the_defaults_and_paths_start_at_the_file(tmp_path):
    config = load(tmp_path, CLEAN)

    [repo] = config.repos
    assert (repo.policy.max_late, repo.policy.retries) == (timedelta(hours=2), 3)
    assert (repo.policy.overlap, repo.path) == (Overlap.SKIP, tmp_path.parent / "models")
    assert config.home == tmp_path / ".fsc"


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("\ufeff" + CLEAN.replace("\n", "\r\n"), id="from Notepad"),
        pytest.param(CLEAN.replace('"skip"', '" Skip"').replace('"2h"', '"2 hours"'), id="typed loosely"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert load(tmp_path, text) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        (CLEAN, "utf-16", "Save it as UTF-8"),
        (CLEAN.replace("[[repo]]", "[repo]"), "utf-8", "two pairs of brackets"),
        (CLEAN.replace("overlap", "overlaps"), "utf-8", "overlaps"),
        (CLEAN.replace('"skip"', '"never"'), "utf-8", "allow, skip, wait, replace"),
        (CLEAN.replace("= 1", '= "1"'), "utf-8", "defaults.retries.*no quotes"),
        (CLEAN.replace('"2h"', "2"), "utf-8", "a number and a unit"),
        (CLEAN.replace("acme/models", "models"), "utf-8", "owner/repo"),
        (CLEAN.replace("../models", r"C:\work\models"), "utf-8", "Windows paths"),
        (CLEAN + '[[repo]]\nname = "Acme/Models"', "utf-8", "listed twice"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, encoding, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, text, encoding)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("[[repo]]", "[[repos]]"), "Did you mean [[repo]]?"),
        (CLEAN.replace("max_late", "max-late"), 'defaults has no setting "max-late". Did you mean max_late,'),
        (CLEAN + 'remind_every = "1h"', "Did you mean remind_every, under [alerts]?"),
        (CLEAN + 'token = "s3cret"', 'repo[0] has no setting "token". Did you mean tokens'),
        (CLEAN + '[alerts.routes]\nteam = "json://127.0.0.1/s3cret"', 'route "team" must be the name of a'),
        (CLEAN + '[alerts.routes]\nteam = "$TEAM_URLS"', 'route "team" must be the name of a'),
        (CLEAN + "[retention]\ndagster = 0", "at least a day"),
        (CLEAN + '[retention]\nledger = "6m"', "m is minutes"),
        (CLEAN + 'env = { DB_PASSWORD = "s3cret" }', "DB_PASSWORD is a secret"),
        (CLEAN + 'env = { DB = "${{ secrets.s3cret }}" }', 'write "${NAME}" as its whole value'),
        (CLEAN + 'env = { DB = "$OTHER" }', 'write "${NAME}" as its whole value'),
        (CLEAN + 'env = ["DB=s3cret"]', "Expected `object`, got `array` - at `repo[0].env`"),
        (CLEAN + 'dbt_projects = ["../other"]', "without .. or a leading /"),
        (CLEAN + 'manifest = { branch = "docs" }', 'file = "docs/manifest.json"'),
        (CLEAN + 'manifest = { artefact = "dbt" }', "Did you mean artifact,"),
        (CLEAN + 'dbt_executable = "dbt"\ndbt_requirements = "r.txt"', "Keep one"),
        (CLEAN + "dbt_python = 3.10", "dbt_python`. Put it in quotes."),
        ('[defaults]\npath = "models"', "Did you mean path, under [[repo]]?"),
        ('[defaults]\nmute_failures = "yes"\n[[repo]]\nname = "a/b"', "defaults.mute_failures"),
    ],
)
def test_a_setting_that_would_not_do_what_was_meant_is_refused_without_its_value(tmp_path, text, message):
    with pytest.raises(UserError) as refusal:
        load(tmp_path, text)

    assert message in str(refusal.value)
    assert "s3cret" not in str(refusal.value)


def test_history_may_be_kept_for_just_a_day(tmp_path):
    assert load(tmp_path, '[retention]\nledger = "1d"').retention.ledger == timedelta(days=1)


FLEET = """\
[defaults]
dbt_target = "prod"
mute_failures = true
dbt_requirements = "requirements.txt"
manifest = { branch = "docs", file = "docs/manifest.json" }
env = { ROLE = "builder", DATABASE = "shared" }

[[repo]]
name = "acme/plain"

[[repo]]
name = "acme/own"
mute_failures = false
dbt_executable = "dbt-1.7"
manifest = []
env = { DATABASE = "own", THREADS = 4, FULL = true, TOKEN_SCHEMA = "tokens", LOGIN = "${OWN_LOGIN}" }
"""


def test_defaults_hold_any_repo_setting_and_env_is_merged(tmp_path):
    plain, own = load(tmp_path, FLEET).repos

    assert (plain.dbt_target, plain.mute_failures, plain.manifests[0].branch) == ("prod", True, "docs")
    assert (own.dbt_target, own.mute_failures, own.manifests) == ("prod", False, ())
    assert (plain.dbt_requirements, own.dbt_requirements) == ("requirements.txt", None)
    assert plain.env == {"ROLE": "builder", "DATABASE": "shared"}
    assert [own.env[name] for name in ("ROLE", "DATABASE", "THREADS", "FULL")] == [
        "builder",
        "own",
        "4",
        "true",
    ]


def test_what_a_repo_takes_from_the_environment_is_hidden_whatever_its_name(tmp_path):
    (tmp_path / "fsc.toml").write_text(FLEET)

    config = load_config(tmp_path / "fsc.toml", {"OWN_LOGIN": "open-sesame"})

    assert hide_secrets("builder tried open-sesame", config.env) == "builder tried ***"
    assert "open-sesame" not in repr(config)
