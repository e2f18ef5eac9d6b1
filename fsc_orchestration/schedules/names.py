"""Finding the workflows that a person means."""

import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from glob import escape, has_magic
from typing import NamedTuple

from fsc_orchestration.errors import UserError
from fsc_orchestration.schedules.model import Key

# What a name with no, one or two slashes may stand for, as a pattern over owner/repo/workflow.
_MEANINGS = (("*/*/{}", "*/{}/*"), ("*/{}", "{}/*"), ("{}",))


class UnknownNameError(UserError):
    pass


class Selection(NamedTuple):
    scopes: list[str]
    """Globs over owner/repo/workflow. One that came from a repo or a glob also covers rows added later."""
    keys: list[Key]


def select(names: Sequence[str], known: Collection[Key], *, may_be_ambiguous: bool = False) -> Selection:
    found = [_select_one(name, known, may_be_ambiguous) for name in names]
    return Selection(
        list(dict.fromkeys(scope for each in found for scope in each.scopes)),
        sorted({key for each in found for key in each.keys}),
    )


def _select_one(typed: str, known: Collection[Key], may_be_ambiguous: bool) -> Selection:
    name = re.sub(r"\.ya?ml$", "", typed.strip().strip("/"))
    name = _with_known_spelling(name, known)
    # A file's name may hold brackets.
    is_glob = has_magic(name) and not any(f"/{key}".endswith(f"/{name}") for key in known)
    patterns = [
        meaning.format(name if is_glob else escape(name)) for meaning in _MEANINGS[min(name.count("/"), 2)]
    ]
    matches = {pattern: [key for key in known if fnmatchcase(str(key), pattern)] for pattern in patterns}
    matches = {pattern: keys for pattern, keys in matches.items() if keys}
    if not matches:
        raise UnknownNameError(f'No workflow or repo is called "{typed}". {_suggestion(name, known)}')
    pattern, keys = next(iter(matches.items()))
    if is_glob:
        return Selection([pattern], keys)
    meant = {
        f"{key.repo}/*" if pattern.endswith("/*") else escape(str(key))
        for pattern, keys in matches.items()
        for key in keys
    }
    if len(meant) > 1 and not may_be_ambiguous:
        first, second = sorted(meant)[:2]
        raise UserError(
            f'"{typed}" has {len(meant)} meanings, such as {first} and {second}.'
            f" Write one of them in full, or '{pattern}' for every match."
        )
    return Selection(sorted(meant), [key for keys in matches.values() for key in keys])


def _with_known_spelling(name: str, known: Collection[Key]) -> str:
    """GitHub ignores the case of owners and repos."""
    spellings = {part.lower(): part for key in known for part in key.repo.split("/")}
    exact = {part for key in known for part in str(key).split("/")}
    return "/".join(part if part in exact else spellings.get(part.lower(), part) for part in name.split("/"))


def _suggestion(name: str, known: Collection[Key]) -> str:
    parts = [str(key).split("/") for key in known]
    size = name.count("/") + 1
    candidates = {"/".join(each[start : start + size]) for each in parts for start in range(4 - size)}
    by_lower = {candidate.lower(): candidate for candidate in candidates}
    nearest = get_close_matches(name.lower(), by_lower, n=1)
    return f"Did you mean {by_lower[nearest[0]]}?" if nearest else "`fsc status` lists them."
