"""YAML as a tree of text that knows where each piece stands, so that a file can be edited in place."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import yaml

from fsc_orchestration.schedules.model import Mistake, quoted

MAX_DEPTH = 100
MAX_NODES = 200_000
"""With every alias counted as all that it stands for."""

_NULLS = ("~", "null", "Null", "NULL")
_MEND = "GitHub cannot run it either. Mend the YAML."


@dataclass(slots=True)
class Node:
    kind: Literal["scalar", "list", "map"]
    line: int
    start: int
    end: int
    """Just after its last character. The comments below a block are not part of it."""
    text: str = ""
    """A scalar as it was written, so `on` is not True. Null is empty."""
    children: list[Node] = field(default_factory=list)
    """A map's keys and values, in turn."""
    flow: bool = False
    style: str = ""
    """A scalar's quote or block sign."""

    @property
    def pairs(self) -> list[tuple[Node, Node]]:
        return list(zip(self.children[::2], self.children[1::2], strict=True)) if self.kind == "map" else []

    def pair(self, name: str) -> tuple[Node, Node] | None:
        nodes = self.children if self.kind == "map" else ()
        found = [(nodes[at], nodes[at + 1]) for at in range(0, len(nodes), 2) if nodes[at].text == name]
        if len(found) > 1:
            raise Mistake(f"{quoted(name)} is given twice.", _MEND, found[1][0].line)
        return found[0] if found else None

    def __getitem__(self, name: str) -> Node:
        """Return a key's value, or null if there is no such key."""
        pair = self.pair(name)
        return pair[1] if pair else Node("scalar", self.line, self.end, self.end)

    def scalars(self) -> Iterator[Node]:
        waiting = [self]
        while waiting:
            node = waiting.pop()
            if node.kind == "scalar":
                yield node
            waiting += reversed(node.children)

    def locate(self, source: str, start: int, end: int) -> tuple[int, int] | None:
        """Return where a span of a scalar's value stands in the file, or None if it is spelt otherwise."""
        piece = self.text[start:end]
        written = self.escaped(piece)
        # Count from the end, since a block's first line may carry a comment.
        at = self.end
        for _ in range(self.text.count(piece, start)):
            if (at := source.rfind(written, self.start, at)) < 0:
                return None
        return at, at + len(written)

    def escaped(self, text: str) -> str:
        """Return text as it is written between this scalar's quotes."""
        if self.style == '"':
            return text.replace("\\", "\\\\").replace('"', '\\"')
        return text.replace("'", "''") if self.style == "'" else text

    def meaning(self) -> Any:
        """Return what it says, without where."""
        return self.text if self.kind == "scalar" else (self.kind, [own.meaning() for own in self.children])


def parse_yaml(text: str) -> Node:
    body = text.removeprefix("\ufeff")
    try:
        documents = _Builder(text, offset=len(text) - len(body)).build(yaml.parse(body, yaml.CSafeLoader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Mistake(f"This is not YAML: {error.problem}.", _MEND, line) from None
    except yaml.reader.ReaderError as error:
        line = body.encode().count(b"\n", 0, error.position) + 1
        raise Mistake("This line holds a control character.", _MEND, line) from None
    filled = [document for document in documents if document.children or document.text]
    if len(filled) > 1:
        raise Mistake("A second YAML document begins here.", _MEND, filled[1].line)
    return filled[0] if filled else Node("scalar", 1, 0, 0)


class _Builder:
    """Works from the parser's events, so that a limit stops it before the file has cost anything."""

    def __init__(self, text: str, offset: int) -> None:
        self._text, self._offset = text, offset
        self._count = 0
        self._anchors: dict[str, tuple[Node, int, int]] = {}

    def build(self, events: Iterator[Any]) -> list[Node]:
        return [
            self._node(next(events), events, 0)[0]
            for event in events
            if isinstance(event, yaml.DocumentStartEvent)
        ]

    def _node(self, event: Any, events: Iterator[Any], depth: int) -> tuple[Node, int]:
        """Return the node that an event begins, and its height."""
        line = event.start_mark.line + 1
        start, end = event.start_mark.index + self._offset, event.end_mark.index + self._offset
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise Mistake(f"The alias {quoted(str(event.anchor))} has no anchor above it.", _MEND, line)
            target, size, height = self._anchors[event.anchor]
            self._spend(size, depth + height, line)
            return replace(target, line=line, start=start, end=end), height
        before, height = self._count, 0
        self._spend(1, depth, line)
        if isinstance(event, yaml.ScalarEvent):
            text = "" if not event.style and event.value in _NULLS else event.value
            node = Node("scalar", line, start, start + len(self._text[start:end].rstrip()), text)
            node.style = event.style or ""
        else:
            kind: Literal["list", "map"] = "map" if isinstance(event, yaml.MappingStartEvent) else "list"
            node = Node(kind, line, start, end, flow=bool(event.flow_style))
            while not isinstance(inner := next(events), yaml.CollectionEndEvent):
                child, below = self._node(inner, events, depth + 1)
                node.children.append(child)
                height = max(height, below + 1)
            closing: Any = inner.end_mark
            node.end = closing.index + self._offset if node.flow else node.children[-1].end
        if event.anchor:
            # Long text counts for more, or aliases could multiply it beyond what can be searched.
            size = self._count - before + (node.end - start) // 100
            self._anchors[event.anchor] = node, size, height
        return node, height

    def _spend(self, nodes: int, depth: int, line: int) -> None:
        self._count += nodes
        if depth > MAX_DEPTH:
            raise Mistake(f"The YAML is nested more than {MAX_DEPTH} deep.", "Flatten it.", line)
        if self._count > MAX_NODES:
            raise Mistake(
                f"With its aliases spelt out, the YAML has more than {MAX_NODES:,} values.", "Split it.", line
            )
