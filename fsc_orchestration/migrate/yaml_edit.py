"""Small edits to a YAML file that keep every other byte. Each is read back, and refused if it did more."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from fsc_orchestration.schedules.event_expressions import Edit
from fsc_orchestration.schedules.model import Mistake
from fsc_orchestration.schedules.yaml_tree import Node, parse_yaml

Entries = dict[str, "Entries | str"]
"""Keys and values that need no quotes."""

_LINE_END = re.compile(r"\r\n|\r|\n")


def line_end(text: str) -> str:
    return match[0] if (match := _LINE_END.search(text)) else "\n"


def line_start(text: str, at: int) -> int:
    return max(text.rfind("\n", 0, at), text.rfind("\r", 0, at), text.rfind("\ufeff", 0, 1)) + 1


def with_edits(text: str, root: Node, edits: Sequence[Edit]) -> str:
    """Change spans of scalars' values, whatever their quoting."""
    expected: dict[int, str] = {}
    spans: dict[tuple[int, int], str] = {}
    # An alias shares its anchor's text, so one place may be named twice.
    unique = {(edit.scalar.start, edit.start): edit for edit in edits if text[edit.scalar.start] != "*"}
    for _, edit in sorted(unique.items(), reverse=True):
        value = expected.get(edit.scalar.start, edit.scalar.text)
        expected[edit.scalar.start] = value[: edit.start] + edit.text + value[edit.end :]
        if span := edit.scalar.locate(text, edit.start, edit.end):
            indent = text[line_start(text, span[0]) : span[0]]
            spans[span] = edit.scalar.escaped(edit.text).replace("\n", line_end(text) + indent)
    edited = text
    for (start, end), new in sorted(spans.items(), reverse=True):
        edited = edited[:start] + new + edited[end:]
    with suppress(Mistake, ValueError):
        if all(
            new.text == expected.get(old.start, old.text)
            or (text[old.start] == "*" and new.text in expected.values())
            for old, new in zip(root.scalars(), parse_yaml(edited).scalars(), strict=True)
        ):
            return edited
    raise _too_intricate(edits[0].scalar.line)


def with_entries(text: str, entries: Entries) -> str:
    """Add one path of nested keys, making the maps that are missing on the way."""
    root = parse_yaml(text)
    expected = inner = _plain(root)
    holder, key, node = root, root, root
    while node.kind == "map" and len(entries) == 1 and (pair := node.pair(next(iter(entries)))):
        [(name, deeper)] = entries.items()
        if isinstance(deeper, str) or pair[1].text or pair[1].kind == "list":
            raise _too_intricate(pair[0].line)
        inner[name] = inner[name] or {}
        holder, (key, node), entries, inner = node, pair, deeper, inner[name]
    if not isinstance(inner, dict):
        raise _too_intricate(node.line)
    inner |= entries
    edited = _inserted(text, holder, key, node, entries)
    with suppress(Mistake):
        if _plain(parse_yaml(edited)) == expected:
            return edited
    raise _too_intricate(key.line)


def with_item(text: str, name: str, item: dict[str, str]) -> str:
    """Add a map to the end of a top-level list."""
    root = parse_yaml(text)
    items = root[name]
    if items.kind == "list" and not items.flow:
        dash = text.rindex("-", 0, items.children[-1].start)
        indent, end = " " * (dash - line_start(text, dash)), _end_of_line(text, items.end)
        first, *others = (f"{key}: {json.dumps(value)}" for key, value in item.items())
        lines = [text[:end], f"{indent}- {first}", *(f"{indent}  {line}" for line in others)]
        edited = line_end(text).join(lines) + text[end:]
        with suppress(Mistake):
            if _plain(parse_yaml(edited)) == _plain(root) | {name: [*_plain(items), item]}:
                return edited
    raise _too_intricate(items.line)


def _end_of_line(text: str, at: int) -> int:
    return match.start() if (match := _LINE_END.search(text, at)) else len(text)


def _inserted(text: str, holder: Node, key: Node, node: Node, entries: Entries) -> str:
    def column(own: Node) -> int:
        return own.start - line_start(text, own.start)

    if node.flow and node.children:
        return f"{text[: node.start + 1]}{_flow(entries)}, {text[node.start + 1 :]}"
    if holder.flow:
        return f"{text[: key.end]}: {{{_flow(entries)}}}{text[max(node.end, key.end) :]}"
    end = _end_of_line(text, node.end)
    if node.children:
        head, indent = text[:end], column(node.children[0])
    else:  # Drop the `{}` or the `null`.
        head, indent = f"{text[: key.end]}:{text[node.end : end]}", column(key) + 2
    return line_end(text).join([head, *_block(entries, indent)]) + text[end:]


def _flow(entries: Entries) -> str:
    pairs = ((key, own if isinstance(own, str) else f"{{{_flow(own)}}}") for key, own in entries.items())
    return ", ".join(f"{key}: {value}" for key, value in pairs)


def _block(entries: Entries, indent: int) -> list[str]:
    lines = []
    for key, value in entries.items():
        lines.append(f"{' ' * indent}{key}:" + (f" {value}" if isinstance(value, str) else ""))
        lines += [] if isinstance(value, str) else _block(value, indent + 2)
    return lines


def _plain(node: Node) -> Any:
    if node.kind == "map":
        return {key.text: _plain(value) for key, value in node.pairs}
    return [_plain(own) for own in node.children] if node.kind == "list" else node.text


def _too_intricate(line: int) -> Mistake:
    return Mistake(
        "This cannot be edited without changing more of the file.",
        "Write it as a plain block, without anchors, aliases or escapes.",
        line,
    )
