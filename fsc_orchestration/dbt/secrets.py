"""Keeping secrets out of what we repeat from dbt and from logs."""

import re
from collections.abc import Collection, Mapping
from urllib.parse import quote

_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASS|CREDENTIAL|(?:^|_)(?:KEY|PAT)$|^FSC_\w*URLS?$", re.IGNORECASE)
# Hiding a value as short as "true" would only spoil the text around it.
_SHORTEST = 6
_RECOGNISABLE = re.compile(
    r"(?<=://)[^/\s]{1,500}(?=@)"
    r"|\b(?:gh[pousr]_|github_pat_)\w{16,}"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]*"
)


def hide_secrets(text: str, env: Mapping[str, str], also: Collection[str] = ()) -> str:
    """`also` names variables that are secret whatever they are called."""
    values = {value.strip() for name, value in env.items() if name in also or _SECRET_NAME.search(name)}
    for value in sorted((value for value in values if len(value) >= _SHORTEST), key=len, reverse=True):
        text = text.replace(value, "***").replace(quote(value, safe="", errors="replace"), "***")
    return _RECOGNISABLE.sub("***", text)
