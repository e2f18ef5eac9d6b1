"""Column names that can be typed: snake case, and no two alike."""

import re
from collections.abc import Iterable, Mapping
from itertools import count

from fsc_orchestration.dbt.generate.columns import KeyPath

_MAX_BYTES = 120  # Redshift allows 127, which leaves room for a number.
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def snake_case(text: str) -> str:
    # Through capitals, because Snowflake stores them and they merge some letters, such as ß and ss.
    name = "_".join(re.findall(r"\w+", _WORD_BREAK.sub("_", text).upper().lower())) or "unnamed"
    return f"_{name}" if name[0].isdigit() else name


def name_columns(paths: Iterable[KeyPath], earlier: Mapping[KeyPath, str]) -> dict[KeyPath, str]:
    """A key keeps the name that it had, so that a new key never takes over a column in use."""
    wanted = {
        path: snake_case("_".join(path)).encode()[:_MAX_BYTES].decode(errors="ignore") for path in paths
    }
    names = {path: earlier[path] for path in wanted if path in earlier}
    taken = {*earlier.values(), *wanted.values()}
    claimed = set(earlier.values())
    for path in sorted(wanted.keys() - names.keys(), key=lambda path: (path != (wanted[path],), path)):
        name = wanted[path]
        if name in claimed:
            name = next(f"{name}_{number}" for number in count(2) if f"{name}_{number}" not in taken)
        names[path] = name
        claimed.add(name)
        taken.add(name)
    return names
