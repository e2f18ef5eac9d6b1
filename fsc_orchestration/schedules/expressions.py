"""GitHub's `${{ }}` expressions, evaluated as far as what is known allows.

What depends on something unknown is kept as a formula. Two equal formulas have the same value in every run,
which is how a migration shows that an expression does the same before and after.
"""

import json
import math
import operator
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass

from fsc_orchestration.schedules.model import Mistake

MAX_TOKENS = 400

Value = None | bool | float | str | tuple["Value", ...]
Name = tuple[str, ...]
"""A dotted name in lower case, such as ("github", "event_name")."""

_TEMPLATE = re.compile(r"\$\{\{((?:'[^']*+'?|[^'}]++|\}(?!\}))*+)(?:\}\}|\Z)")
_TOKEN = re.compile(
    r"(?P<text>'(?:[^']++|'')*+')|(?P<number>[-+]?\d[\w.+-]*+)|(?P<word>[A-Za-z_][\w-]*+)|[=!<>]=|&&|\|\||\S"
)
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_KEYWORDS: dict[str, Value] = {"true": True, "false": False, "null": None}
_PRECEDENCE = {"||": 1, "&&": 2, "==": 3, "!=": 3, "<": 4, "<=": 4, ">": 4, ">=": 4}
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass(frozen=True)
class Unknown:
    formula: Hashable


@dataclass(frozen=True)
class Constant:
    value: Value


@dataclass(frozen=True)
class Reference:
    name: Name
    start: int
    end: int


@dataclass(frozen=True)
class Call:
    """A function, an operator, or "[]" for an index that is not plain text."""

    function: str
    arguments: tuple[Expression, ...]


Expression = Constant | Reference | Call
Lookup = Callable[[Name], Value | Unknown]
Use = Callable[[Value], Hashable]
"""Reduces a value to what matters where it stands: `bool`, `as_string` or `exactly`."""


def as_string(value: Value) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float():
            return f"{value:.15g}"
        case tuple():
            return "Array"
    return value


def exactly(value: Value) -> Hashable:
    return repr(value)  # Python would take True for 1.


_USE_OF_ARGUMENTS: dict[str, Use] = {"!": bool, "format": as_string}


def find_templates(text: str) -> Iterator[tuple[int, int]]:
    """Return the span inside each `${{ }}`."""
    return (match.span(1) for match in _TEMPLATE.finditer(text))


def parts(expression: Expression) -> Iterator[Expression]:
    yield expression
    for argument in expression.arguments if isinstance(expression, Call) else ():
        yield from parts(argument)


def parse_expression(text: str, start: int, end: int) -> Expression:
    tokens = list(_TOKEN.finditer(text, start, end))
    if len(tokens) > MAX_TOKENS:
        raise Mistake(f"This expression has more than {MAX_TOKENS} parts.", "Split it.")
    return _Parser(tokens).parse()


class _Parser:
    def __init__(self, tokens: list[re.Match[str]]) -> None:
        self._waiting = tokens[::-1]
        self._end = 0

    def parse(self) -> Expression:
        expression = self._binary(1)
        if self._waiting:
            raise self._unreadable()
        return expression

    def _binary(self, lowest: int) -> Expression:
        left = self._operand()
        while self._waiting and (level := _PRECEDENCE.get(self._waiting[-1][0], 0)) >= lowest:
            left = Call(self._next()[0], (left, self._binary(level + 1)))
        return left

    def _operand(self) -> Expression:
        if self._take("!"):
            return Call("!", (self._operand(),))
        operand = self._primary()
        while True:
            if self._take("."):
                index: Expression = Constant(self._next()[0])
            elif self._take("["):
                index = Constant("*") if self._take("*") else self._binary(1)
                self._expect("]")
            else:
                return operand
            if isinstance(operand, Reference) and isinstance(index, Constant):
                operand = Reference((*operand.name, as_string(index.value).lower()), operand.start, self._end)
            else:
                operand = Call("[]", (operand, index))

    def _primary(self) -> Expression:
        token = self._next()
        if token[0] == "(":
            inner = self._binary(1)
            self._expect(")")
            return inner
        if token["text"]:
            return Constant(token[0][1:-1].replace("''", "'"))
        if token["number"]:
            return Constant(_as_number(token[0]))
        if not token["word"]:
            raise self._unreadable()
        if token[0] in _KEYWORDS:
            return Constant(_KEYWORDS[token[0]])
        if not self._take("("):
            return Reference((token[0].lower(),), *token.span())
        arguments: list[Expression] = []
        while not self._take(")"):
            if arguments:
                self._expect(",")
            arguments.append(self._binary(1))
        return Call(token[0].lower(), tuple(arguments))

    def _next(self) -> re.Match[str]:
        if not self._waiting:
            raise self._unreadable()
        self._end = self._waiting[-1].end()
        return self._waiting.pop()

    def _take(self, symbol: str) -> bool:
        return bool(self._waiting and self._waiting[-1][0] == symbol and self._next())

    def _expect(self, symbol: str) -> None:
        if not self._take(symbol):
            raise self._unreadable()

    def _unreadable(self) -> Mistake:
        return Mistake("This expression cannot be read.", "Check its brackets, quotes and operators.")


def outcome(expression: Expression, lookup: Lookup, use: Use) -> Hashable:
    """Return what matters of the expression's value, or its formula if that is not known."""
    return _reduced(_evaluate(expression, lookup, use), use)


def _reduced(value: Value | Unknown, use: Use) -> Hashable:
    return value if isinstance(value, Unknown) else use(value)


def _evaluate(expression: Expression, lookup: Lookup, use: Use) -> Value | Unknown:
    match expression:
        case Constant(value):
            return value
        case Reference(name):
            return lookup(name)
        case Call("&&" | "||" as symbol, (left, right)):
            return _short_circuit(symbol, left, right, lookup, use)
        case Call("[]", (Reference(name), index)):
            key = _evaluate(index, lookup, as_string)
            if not isinstance(key, Unknown):
                return lookup((*name, as_string(key).lower()))
    function = expression.function
    inner = _USE_OF_ARGUMENTS.get(function, exactly)
    arguments = [_evaluate(argument, lookup, inner) for argument in expression.arguments]
    formula = Unknown((function, *(_reduced(argument, inner) for argument in arguments)))
    known = [argument for argument in arguments if not isinstance(argument, Unknown)]
    return _apply(function, known, formula) if len(known) == len(arguments) else formula


def _short_circuit(
    function: str, left: Expression, right: Expression, lookup: Lookup, use: Use
) -> Value | Unknown:
    """Both operators give one of their operands, so the left one matters only when it is the one given."""
    stops_at = function == "||"

    def use_of_left(value: Value) -> Hashable:
        return (use(value),) if bool(value) == stops_at else ()

    first = _evaluate(left, lookup, use_of_left)
    if isinstance(first, Unknown):
        return Unknown((function, first, outcome(right, lookup, use)))
    return first if bool(first) == stops_at else _evaluate(right, lookup, use)


def _apply(function: str, arguments: list[Value], otherwise: Unknown) -> Value | Unknown:
    match function, arguments:
        case "!", [value]:
            return not value
        case _, [left, right] if function in _COMPARISONS:
            return _compare(function, left, right)
        case "contains", [tuple() as items, item]:
            return any(_compare("==", own, item) for own in items)
        case "contains", [text, part]:
            return as_string(part).lower() in as_string(text).lower()
        case "startswith", [text, part]:
            return as_string(text).lower().startswith(as_string(part).lower())
        case "endswith", [text, part]:
            return as_string(text).lower().endswith(as_string(part).lower())
        case "fromjson", [str() as text] if re.fullmatch(
            r'\s*\[(?:\s*"[^"\\]*"\s*(?:,(?=\s*")|(?=\])))+\]\s*', text
        ):
            return tuple(json.loads(text, strict=False))
    return otherwise


def _compare(symbol: str, left: Value, right: Value) -> bool:
    """Text is compared whatever its case. Anything else is compared as a number, so null equals ''."""
    if isinstance(left, str) and isinstance(right, str):
        return bool(_COMPARISONS[symbol](left.upper(), right.upper()))
    return bool(_COMPARISONS[symbol](_as_number(left), _as_number(right)))


def _as_number(value: Value) -> float:
    if not isinstance(value, str):
        return math.nan if isinstance(value, tuple) else float(value or 0)
    text = value.strip() or "0"
    if re.fullmatch(r"0x[0-9a-fA-F]{1,8}", text):
        return float(int(text, 16))
    return float(text) if _NUMBER.fullmatch(text) else math.nan
