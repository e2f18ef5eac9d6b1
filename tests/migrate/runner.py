"""What GitHub makes of an expression, after its documentation. It shares no code with the product."""

import json
import math
import re

TOKEN = re.compile(r"'(?:[^']|'')*'|[\w-]+|[=!]=|&&|\|\||\S")


def text_of(value):
    if isinstance(value, bool):
        return json.dumps(value)
    return "" if value is None else str(value)


def number_of(value):
    try:
        return float(value or 0)
    except TypeError, ValueError:
        return math.nan


def equal(left, right):
    if isinstance(left, str) and isinstance(right, str):
        return left.lower() == right.lower()
    return number_of(left) == number_of(right)


def contains(whole, part):
    if isinstance(whole, list):
        return any(equal(item, part) for item in whole)
    return text_of(part).lower() in text_of(whole).lower()


FUNCTIONS = {
    "contains": contains,
    "startsWith": lambda whole, part: text_of(whole).lower().startswith(text_of(part).lower()),
    "format": lambda pattern, *values: pattern.format(*map(text_of, values)),
    "fromJSON": json.loads,
    "toJSON": json.dumps,
}
LEVELS = [
    {"||": lambda left, right: left or right},
    {"&&": lambda left, right: left and right},
    {"==": equal, "!=": lambda left, right: not equal(left, right)},
]


def evaluate(expression, contexts):
    tokens = ["", *reversed(TOKEN.findall(expression))]

    def binary(level=0):
        if level == len(LEVELS):
            return operand()
        value = binary(level + 1)
        while tokens[-1] in LEVELS[level]:
            value = LEVELS[level][tokens.pop()](value, binary(level + 1))
        return value

    def until(closing):
        values = [binary()]
        while tokens.pop() != closing:
            values.append(binary())
        return values

    def operand():
        token = tokens.pop()
        if token == "!":
            return not operand()
        if token == "(":
            return until(")")[0]
        if token.startswith("'"):
            return token[1:-1].replace("''", "'")
        if token in FUNCTIONS:
            tokens.pop()
            return FUNCTIONS[token](*until(")"))
        if token not in contexts:
            return json.loads(token)
        value = contexts[token]
        while tokens[-1] in (".", "["):
            key = tokens.pop() if tokens.pop() == "." else until("]")[0]
            value = (value or {}).get(text_of(key).lower())
        return value

    value = binary()
    assert tokens == [""], expression
    return value


def render(template, contexts):
    return re.sub(
        r"\$\{\{(.*?)\}\}", lambda match: text_of(evaluate(match[1], contexts)), template, flags=re.S
    )


def unwrapped(value):
    return value.strip().removeprefix("${{").removesuffix("}}")


def event(name, **payload):
    return {"github": {"event_name": name, "event": payload}, "inputs": {}}


def dispatch(declared, given, *, fills_in=True):
    """Refuse what GitHub refuses. `fills_in` gives a boolean or a choice without a default a value."""
    assert given.keys() <= declared.keys()
    texts, typed = {}, {}
    for name, own in declared.items():
        kind = own.get("type")
        unset = {"boolean": "false", "choice": own.get("options", [""])[0]}.get(kind) if fills_in else None
        assert name in given or "default" in own or not own.get("required")
        text = given.get(name, text_of(own["default"]) if "default" in own else unset)
        if text is not None:
            assert text in own.get("options", [text])
            texts[name] = text
            typed[name] = json.loads(text) if kind == "boolean" or (kind == "number" and fills_in) else text
    return event("workflow_dispatch", inputs=texts) | {"inputs": typed}
