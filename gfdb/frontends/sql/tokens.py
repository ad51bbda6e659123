"""SQL text as DuckDB's tokens, nested by their brackets. Rendering gives the text back."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import duckdb

from gfdb.core.errors import SqlError

DEEPEST_NESTING = 100
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True)
class Node:
    """A token with the white space and comments after it, or a bracket with what it holds."""

    text: str
    kind: str  # a name from duckdb.token_type, `parameter` or `group`
    after: str = " "
    children: tuple[Node, ...] = ()

    @property
    def word(self) -> str:
        """An unquoted word or an operator in lower case; nothing for any other token."""
        is_bare = self.kind in ("keyword", "identifier", "operator") and self.text[0] != '"'
        return self.text.lower() if is_bare else ""

    @property
    def name(self) -> str | None:
        """What an identifier, quoted or not, names."""
        if self.kind not in ("keyword", "identifier"):
            return None
        return self.text[1:-1].replace('""', '"') if self.text[0] == '"' else self.text

    @property
    def string(self) -> str | None:
        is_plain = self.kind == "string_const" and self.text[0] == "'"
        return self.text[1:-1].replace("''", "'") if is_plain else None

    @property
    def is_parentheses(self) -> bool:
        return self.kind == "group" and self.text[0] == "("


Nodes = Sequence[Node]
NOTHING = Node(" ", "nothing")


def check_script(script: str) -> None:
    """DuckDB's parser needs time and memory that grow with the square of unclosed nesting."""
    depth = cases = 0
    for token in _tokens(script):
        word = token.word
        depth = max(depth + (word in _CLOSERS) - (word in _CLOSERS.values()), 0)
        cases = max(cases + (word == "case") - (word == "end"), 0)
        if depth + cases > DEEPEST_NESTING:
            raise SqlError(f"the statement nests deeper than the limit of {DEEPEST_NESTING}.")


def parse(sql: str) -> list[Node]:
    """One statement that DuckDB's parser has accepted, without its semicolon."""
    levels: list[list[Node]] = [[]]
    for token in _tokens(sql):
        if token.word in _CLOSERS:
            levels.append([token])
        elif len(levels) > 1 and token.word == _CLOSERS[levels[-1][0].text]:
            opener, *children = levels.pop()
            group = Node(opener.text + opener.after, "group", token.after, tuple(children))
            levels[-1].append(group)
        elif token.word != ";":
            levels[-1].append(token)
    return levels[0]


def _tokens(sql: str) -> list[Node]:
    if unfit := re.search(r"[\x00\ud800-\udfff]", sql):
        line = sql.count("\n", 0, unfit.start()) + 1
        raise SqlError(f"line {line} of the SQL holds NUL, or is not UTF-8.")
    data = sql.encode()  # the positions count bytes
    found = duckdb.tokenize(sql)
    stops = [start for start, _ in found[1:]] + [len(data)]
    tokens: list[tuple[str, str, list[str]]] = []
    for (start, kind), stop in zip(found, stops, strict=False):
        piece = data[start:stop].decode()
        text = piece.rstrip()
        if text and kind.name != "comment":
            tokens.append((text, kind.name, [piece[len(text) :]]))
        elif tokens:
            tokens[-1][2].append(piece + "\n" * (text.startswith("--") and "\n" not in piece))
    return [Node(text, kind, "".join(after)) for text, kind, after in tokens]


def render(nodes: Nodes) -> str:
    return "".join(
        node.text
        + (render(node.children) + _CLOSERS[node.text[0]] if node.kind == "group" else "")
        + node.after
        for node in nodes
    )


def walk(nodes: Nodes) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from walk(node.children)


def at(nodes: Nodes, index: int) -> Node:
    return nodes[index] if 0 <= index < len(nodes) else NOTHING


def split(nodes: Nodes, separator: str) -> list[list[Node]]:
    groups = itertools.groupby(nodes, lambda node: node.word == separator)
    return [list(group) for is_separator, group in groups if not is_separator]


def dotted_name(nodes: Nodes) -> tuple[list[str], Nodes]:
    """The parts of the name that the nodes start with, and the nodes after it."""
    parts: list[str] = []
    index = 0
    while (name := at(nodes, index).name) is not None:
        parts.append(name)
        if at(nodes, index + 1).word != ".":
            return parts, nodes[index + 1 :]
        index += 2
    return parts, nodes[index:]


def name_parameters(nodes: Nodes, given: Any) -> tuple[list[Node], dict[str, Any]]:
    """Give `?`, `$1` and `$name` names of one form, so that any piece can run by itself."""
    known = given if isinstance(given, Mapping) else dict(enumerate(given or (), 1))
    known = {str(key).lower(): value for key, value in known.items()}
    values: dict[str, Any] = {}
    unnumbered = itertools.count(1)

    def rename(nodes: Nodes) -> list[Node]:
        result, remaining = [], iter(nodes)
        for node in remaining:
            if node.word in ("?", "$"):
                last = next(remaining) if node.word == "$" else node
                key = last.text.lower() if node.word == "$" else str(next(unnumbered))
                if key not in known:
                    raise SqlError(f"no value was given for the parameter ${key}.")
                values[f"p_{key}"] = known[key]
                node = Node(f"$p_{key}", "parameter", last.after or " ")
            elif node.children:
                node = replace(node, children=tuple(rename(node.children)))
            result.append(node)
        return result

    return rename(nodes), values


def ends_statement(sql: str) -> bool:
    """Whether the last token is a semicolon: one in a string or a comment is not."""
    return [token.word for token in _tokens(sql)[-1:]] == [";"]
