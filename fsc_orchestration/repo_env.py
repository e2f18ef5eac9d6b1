"""A repo's `env`: variables for its dbt, each plain text or "${NAME}" for a secret in our own environment."""

import re
from collections.abc import Mapping

VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)

_REFERENCE = re.compile(rf"\$\{{({VARIABLE_NAME.pattern})\}}", re.ASCII)
_LIKE_A_REFERENCE = re.compile(r"\$\{|^\$[A-Z_]+$|\{\{ *env_var")
# Narrower than what `hide_secrets` hides, since TOKEN_SCHEMA or BYPASS must not be refused.
_SURELY_SECRET = re.compile(r"PASSWORD|PASSPHRASE|_SECRET_|(?:^|_)(?:SECRET|TOKEN|(?:PRIVATE|API)_KEY)$")


def check_env(env: Mapping[str, str]) -> None:
    """Raises ValueError. No message quotes a value, which may be a secret."""
    for name, value in env.items():
        if not VARIABLE_NAME.fullmatch(name) or "\0" in value:
            raise ValueError('each entry of env is a variable and its text, as in DATABASE = "polygon"')
        if _REFERENCE.fullmatch(value):
            continue
        if _LIKE_A_REFERENCE.search(value):
            raise ValueError(f'to take {name} from the environment, write "${{NAME}}" as its whole value')
        if value and _SURELY_SECRET.search(name.upper()):
            raise ValueError(
                f'{name} is a secret. Keep it in the environment, and write {name} = "${{NAME}}"'
            )


def unset_variables(env: Mapping[str, str], ours: Mapping[str, str]) -> list[str]:
    # GitHub Actions and Compose pass on an unset secret as an empty one.
    return sorted({source for source in referenced_variables(env) if not ours.get(source)})


def resolve_env(env: Mapping[str, str], ours: Mapping[str, str]) -> dict[str, str]:
    return {**env, **{name: ours[source] for name, source in _references(env).items()}}


def referenced_variables(env: Mapping[str, str]) -> set[str]:
    return set(_references(env).values())


def _references(env: Mapping[str, str]) -> dict[str, str]:
    return {name: match[1] for name, value in env.items() if (match := _REFERENCE.fullmatch(value))}
