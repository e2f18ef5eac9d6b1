"""Secrets that come from files: NAME_FILE holds the path of a file with the value of NAME."""

from collections.abc import Collection, Mapping
from pathlib import Path

from fsc_orchestration.errors import UserError

# Not SNOWFLAKE_PRIVATE_KEY, which has its _PATH: SNOWFLAKE_PRIVATE_KEY_FILE belongs to Snowflake's tools.
_OURS = (
    "GITHUB_TOKEN",
    "GITHUB_APP_PRIVATE_KEY",
    "FSC_DATABASE_URL",
    "FSC_ALERT_URLS",
    "FSC_HEARTBEAT_URL",
    "SNOWFLAKE_PASSWORD",
    "SNOWFLAKE_PRIVATE_KEY_PASSPHRASE",
)
_MOST_BYTES = 65_536


def with_secrets(env: Mapping[str, str], named: Collection[str] = ()) -> dict[str, str]:
    """Return `env` with the secrets' files read. `named` are the secret variables that fsc.toml names."""
    found = dict(env)
    for name in (*_OURS, *named):
        if (pointer := f"{name}_FILE") in named or not (path := found.pop(pointer, "")):
            continue
        if found.get(name):
            raise UserError(f"{name} and {pointer} are both set. Keep one.")
        found[name] = _read(pointer, path)
    # Repeated under names that `hide_secrets` hides, since their own may look like any other.
    return found | {f"FSC_SECRET_{name}": found[name] for name in named if name in found}


def _read(pointer: str, path: str) -> str:
    """No message quotes the path, which may be the secret itself, set by mistake."""
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        text = content.decode("utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise UserError(f"The file that {pointer} names cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"The file that {pointer} names is not UTF-8 text.") from None
    if len(content) > _MOST_BYTES or "\0" in text:
        raise UserError(
            f"The file that {pointer} names is too long or not text. Check that it is the right one."
        )
    # Taken as unset, an empty FSC_DATABASE_URL would start a second ledger, with no pauses.
    if not text.strip():
        raise UserError(
            f"The file that {pointer} names is empty. Write the secret in it, or unset {pointer}."
        )
    return text
