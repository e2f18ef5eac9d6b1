"""Infers the columns of JSON records: what each key holds, its type and its name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count, repeat
from types import NoneType
from typing import Any

from fsc_orchestration.errors import UserError

KeyPath = tuple[str, ...]

MAX_COLUMNS = 1600  # Redshift's limit, and the lowest of the three.
EXTRACT_TIMESTAMP = "_extract_timestamp"
MAX_DIGITS = 38
# Room for finer values than those seen so far, yet little enough that two columns can be multiplied.
_DEFAULT_SCALE = 9

_DIGITS_TO_NINES = bytes.maketrans(b"012345678", b"999999999")
# Six digits of a second are all that DuckDB and Redshift keep.
_DATE_OR_TIME = re.compile(rb"9999-99-99(?:(?P<time>[T ]99:99:99(?:\.9{1,6})?)(?P<zone>Z|[+-]99(?::?99)?)?)?")
_NUMBER = re.compile(rb"-?0*(\d*)\.?(\d*)(?:[eE](.+))?")
_MAX_BYTES = 120  # Redshift allows 127, which leaves room for a number.
_SIGN = re.compile(r"(?<!\w)[+\-\u2212](?=\.?\d)")
_SYMBOL = re.compile(r"[^\w\s.,:;/\\'\"()\[\]{}-]|-(?!\w)|(?<!\w)-")
_SYMBOL_WORDS = {"+": "plus", "-": "minus", "<": "lt", ">": "gt", "=": "eq", "#": "hash", "@": "at"}
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


@dataclass
class ValueStats:
    """What the values at one JSON path look like. A fraction arrives as bytes, never as a float."""

    levels_left: int
    types: set[type] = field(default_factory=set)
    largest_integer: int = 0
    whole_digits: int = 0
    fraction_digits: int = 0
    has_exponents: bool = False
    string_kinds: set[str] = field(default_factory=set)
    children: dict[str, ValueStats] = field(default_factory=dict)

    def observe(self, values: Sequence[Any]) -> None:
        types = set(map(type, values))  # A column at a time, so that the loops run in C.
        for kind in types - {NoneType}:
            self.types.add(kind)
            if kind in (bool, list) or (kind is str and "text" in self.string_kinds):
                continue
            alike: Sequence[Any] = values if len(types) == 1 else [v for v in values if type(v) is kind]
            if kind is int:
                self.largest_integer = max(self.largest_integer, max(alike), -min(alike))
            elif kind is bytes:
                self._observe_fractions(alike)
            elif kind is str:
                self.string_kinds |= _string_kinds(alike)
            elif self.levels_left:
                self._observe_objects(alike)

    def width(self) -> int:
        return sum(child.width() for child in self.children.values()) or 1

    def _observe_objects(self, objects: Sequence[dict[str, Any]]) -> None:
        keys: dict[str, Any] = {}
        for each in objects:
            keys.update(each)
        _check_width(len(keys))
        for key in keys:
            if key not in self.children:
                self.children[key] = ValueStats(self.levels_left - 1)
            self.children[key].observe(list(map(dict.get, objects, repeat(key))))

    def _observe_fractions(self, numbers: Sequence[bytes]) -> None:
        spellings = _digit_patterns(b"\n".join(numbers))
        if any(b"e" in spelling.lower() for spelling in spellings):
            self.has_exponents = True
            spellings = set(numbers)
        for spelling in spellings:
            whole, fraction, exponent = _NUMBER.findall(spelling)[0]
            shift = int(max(-999, min(999, float(exponent or 0))))
            self.whole_digits = max(self.whole_digits, len(whole) + shift)
            self.fraction_digits = max(self.fraction_digits, len(fraction) - shift)


def collect_stats(batches: Iterable[Sequence[dict[str, Any]]], depth: int) -> ValueStats:
    stats = ValueStats(levels_left=depth)
    for batch in batches:
        stats.observe(batch)
        _check_width(stats.width())
    return stats


def _check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise UserError(
            f"The JSON flattens to more than {MAX_COLUMNS:,} columns. "
            "If an object is keyed by ids, keep it whole with a lower --depth."
        )


def _digit_patterns(lines: bytes) -> set[bytes]:
    """Return the distinct lines, with every digit made a 9. That leaves few to check one by one."""
    return set(lines.translate(_DIGITS_TO_NINES).split(b"\n"))


def _string_kinds(strings: Sequence[str]) -> set[str]:
    kinds = set()
    for pattern in _digit_patterns("\n".join(strings).encode()):
        if not (found := _DATE_OR_TIME.fullmatch(pattern)):
            return {"text"}
        kinds.add("timestamptz" if found["zone"] else "timestamp" if found["time"] else "date")
    try:
        list(map(datetime.fromisoformat, strings))
    except ValueError:
        return {"text"}
    return kinds


@dataclass(frozen=True)
class Column:
    path: KeyPath
    kind: str
    """boolean, bigint, decimal, date, timestamp, timestamptz, text or json."""
    scale: int
    stats: ValueStats

    @property
    def needs_exact_numbers(self) -> bool:
        """Whether a JSON parser that reads numbers as doubles could change its values."""
        holds_numbers = bool(self.stats.types & {int, bytes})
        return self.kind in ("decimal", "json") or (self.kind == "text" and holds_numbers)


def infer_columns(stats: ValueStats) -> list[Column]:
    columns = [column for key, child in stats.children.items() for column in _flatten(child, (key,))]
    return sorted(columns, key=lambda column: [key.lower() for key in column.path] == [EXTRACT_TIMESTAMP])


def fits_decimal(stats: ValueStats, scale: int) -> bool:
    room = MAX_DIGITS - scale
    return (
        stats.types <= {int, bytes}
        and stats.fraction_digits <= scale
        and stats.whole_digits <= room
        and stats.largest_integer < 10**room
    )


def _flatten(stats: ValueStats, path: KeyPath) -> Iterator[Column]:
    if stats.types == {dict} and stats.children:
        for key, child in stats.children.items():
            yield from _flatten(child, (*path, key))
    else:
        yield Column(path, *_kind_and_scale(stats), stats=stats)


def _kind_and_scale(stats: ValueStats) -> tuple[str, int]:
    if stats.types & {dict, list}:
        return "json", 0
    if stats.types == {bool}:
        return "boolean", 0
    if stats.types == {str} and len(stats.string_kinds) == 1:
        return next(iter(stats.string_kinds)), 0
    if stats.types == {int} and stats.largest_integer < 2**63:
        return "bigint", 0
    seen = stats.fraction_digits
    for scale in (max(seen, _DEFAULT_SCALE), seen) if bytes in stats.types else (0,):
        if stats.types and fits_decimal(stats, scale):
            return "decimal", scale
    return "text", 0


def snake_case(text: str) -> str:
    # Through capitals, because Snowflake stores them and they merge some letters, such as ß and ss.
    name = "_".join(re.findall(r"\w+", _WORD_BREAK.sub("_", text).upper().lower())) or "unnamed"
    return f"_{name}" if name[0].isdigit() else name


def name_columns(paths: Iterable[KeyPath], earlier: Mapping[KeyPath, str]) -> dict[KeyPath, str]:
    """Give each path a unique snake_case name. Paths in `earlier` keep theirs, since models use them."""
    wanted = {path: _column_name(path, _SIGN) for path in paths}
    uses = Counter(wanted.values())
    wanted |= {path: _column_name(path, _SYMBOL) for path, name in wanted.items() if uses[name] > 1}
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


def _column_name(path: KeyPath, spelt_out: re.Pattern[str]) -> str:
    """Return the path in snake_case, with a word for each character that `spelt_out` matches."""

    def word(symbol: re.Match[str]) -> str:
        known = _SYMBOL_WORDS.get(symbol[0])
        return f" {known or unicodedata.name(symbol[0], '').lower().removesuffix(' sign')} "

    text = "_".join(spelt_out.sub(word, key).strip() for key in path)
    return snake_case(text).encode()[:_MAX_BYTES].decode(errors="ignore")
