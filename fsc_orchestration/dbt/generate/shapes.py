"""What has been seen at each place in the JSON. Values come a column at a time, so the loops run in C."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import repeat
from types import NoneType
from typing import Any

from fsc_orchestration.errors import UserError

MAX_COLUMNS = 1600  # Redshift's limit, and the lowest of the three.

_DIGITS_TO_NINES = bytes.maketrans(b"012345678", b"999999999")
# Six digits of a second are all that DuckDB and Redshift keep.
_MOMENT = re.compile(rb"9999-99-99(?:(?P<time>[T ]99:99:99(?:\.9{1,6})?)(?P<zone>Z|[+-]99(?::?99)?)?)?")
_NUMBER = re.compile(rb"-?0*(\d*)\.?(\d*)(?:[eE](.+))?")


@dataclass
class Shape:
    """A number with a fraction or an exponent arrives as the bytes that spelt it, never as a float."""

    levels_left: int
    types: set[type] = field(default_factory=set)
    largest_integer: int = 0
    whole_digits: int = 0
    fraction_digits: int = 0
    has_exponents: bool = False
    string_kinds: set[str] = field(default_factory=set)
    children: dict[str, "Shape"] = field(default_factory=dict)

    def observe(self, values: Sequence[Any]) -> None:
        types = set(map(type, values))
        for kind in types - {NoneType}:
            self.types.add(kind)
            if kind in (bool, list) or (kind is str and "text" in self.string_kinds):
                continue
            alike = values if len(types) == 1 else [value for value in values if type(value) is kind]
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
                self.children[key] = Shape(self.levels_left - 1)
            self.children[key].observe(list(map(dict.get, objects, repeat(key))))

    def _observe_fractions(self, numbers: Sequence[bytes]) -> None:
        spellings = _layouts(b"\n".join(numbers))
        if any(b"e" in spelling.lower() for spelling in spellings):
            self.has_exponents = True
            spellings = set(numbers)
        for spelling in spellings:
            whole, fraction, exponent = _NUMBER.findall(spelling)[0]
            shift = int(max(-999, min(999, float(exponent or 0))))
            self.whole_digits = max(self.whole_digits, len(whole) + shift)
            self.fraction_digits = max(self.fraction_digits, len(fraction) - shift)


def shape_of(batches: Iterable[Sequence[dict[str, Any]]], depth: int) -> Shape:
    shape = Shape(levels_left=depth)
    for batch in batches:
        shape.observe(batch)
        _check_width(shape.width())
    return shape


def _check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise UserError(
            f"The JSON flattens to more than {MAX_COLUMNS:,} columns. "
            "If an object is keyed by ids, keep it whole with a lower --depth."
        )


def _layouts(lines: bytes) -> set[bytes]:
    """With every digit a 9, thousands of values come down to a few that need a closer look."""
    return set(lines.translate(_DIGITS_TO_NINES).split(b"\n"))


def _string_kinds(strings: Sequence[str]) -> set[str]:
    kinds = set()
    for layout in _layouts("\n".join(strings).encode()):
        if not (moment := _MOMENT.fullmatch(layout)):
            return {"text"}
        kinds.add("timestamptz" if moment["zone"] else "timestamp" if moment["time"] else "date")
    try:
        list(map(datetime.fromisoformat, strings))
    except ValueError:
        return {"text"}
    return kinds
