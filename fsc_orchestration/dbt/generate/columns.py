"""Chooses each column's type: the narrowest that changes no value."""

from collections.abc import Iterator
from dataclasses import dataclass

from fsc_orchestration.dbt.generate.shapes import Shape

KeyPath = tuple[str, ...]

EXTRACT_TIMESTAMP = "_extract_timestamp"
MAX_DIGITS = 38
# Room for finer values than those seen so far, yet little enough that two columns can be multiplied.
_ROOMY_SCALE = 9


@dataclass(frozen=True)
class Column:
    path: KeyPath
    kind: str
    """boolean, bigint, decimal, date, timestamp, timestamptz, text or json."""
    scale: int
    shape: Shape

    @property
    def outgrows_doubles(self) -> bool:
        """Whether a JSON parser that reads numbers as doubles could change its values."""
        holds_numbers = bool(self.shape.types & {int, bytes})
        return self.kind in ("decimal", "json") or (self.kind == "text" and holds_numbers)


def columns_of(shape: Shape) -> list[Column]:
    columns = [column for key, child in shape.children.items() for column in _flatten(child, (key,))]
    return sorted(columns, key=lambda column: [key.lower() for key in column.path] == [EXTRACT_TIMESTAMP])


def fits_decimal(shape: Shape, scale: int) -> bool:
    room = MAX_DIGITS - scale
    return (
        shape.types <= {int, bytes}
        and shape.fraction_digits <= scale
        and shape.whole_digits <= room
        and shape.largest_integer < 10**room
    )


def _flatten(shape: Shape, path: KeyPath) -> Iterator[Column]:
    if shape.types == {dict} and shape.children:
        for key, child in shape.children.items():
            yield from _flatten(child, (*path, key))
    else:
        yield Column(path, *_kind_and_scale(shape), shape=shape)


def _kind_and_scale(shape: Shape) -> tuple[str, int]:
    if shape.types & {dict, list}:
        return "json", 0
    if shape.types == {bool}:
        return "boolean", 0
    if shape.types == {str} and len(shape.string_kinds) == 1:
        return next(iter(shape.string_kinds)), 0
    if shape.types == {int} and shape.largest_integer < 2**63:
        return "bigint", 0
    seen = shape.fraction_digits
    for scale in (max(seen, _ROOMY_SCALE), seen) if bytes in shape.types else (0,):
        if shape.types and fits_decimal(shape, scale):
            return "decimal", scale
    return "text", 0
