"""Which queries keep the SAM header of their table: those that cannot change what it describes."""

from gfdb.frontends.sql.tokens import Node, Nodes, at, dotted_name, split, walk

_DESCRIBED = {"sample", "chrom", "mate_chrom"}
_CLAUSES = {"select", "from", "where", "qualify", "window", "order", "limit", "offset", "using"}
_MIXES_ROWS = {"union", "intersect", "except", "join", "pivot", "unpivot", "group"}


def filtered_source(nodes: Nodes) -> Nodes:
    """The one table that a query picks rows from, if `sample` and `chrom` stay its own."""
    if at(nodes, 0).word not in ("select", "from") or any(n.word in _MIXES_ROWS for n in nodes):
        return []
    clauses: dict[str, list[Node]] = {}
    for index, node in enumerate(nodes):
        if node.word in _CLAUSES and at(nodes, index - 1).word != "distinct":
            clause = clauses.setdefault(node.word, [])
        else:
            clause.append(node)
    source = clauses.get("from", [])
    is_plain = not any(node.word in (",", ":") or node.is_parentheses for node in source[1:])
    return (
        source if is_plain and all(map(_is_harmless, split(clauses.get("select", []), ","))) else []
    )


def _is_harmless(item: Nodes) -> bool:
    """Whether a selected item is a column as it was, or has a name that the header is not about."""
    name, rest = dotted_name(item)
    if name and not rest:
        return True
    if at(item, 0).word == "*" or (name and rest[0].word == "*"):  # perhaps with REPLACE or RENAME
        names = {(node.name or node.string or "").lower() for node in walk(item)}
        return not names & _DESCRIBED and not any(node.word in ("like", "similar") for node in item)
    names = {(node.name or node.string or "").lower() for node in (item[0], item[-1])}
    return not names & _DESCRIBED and not any(n.word in ("columns", "unnest") for n in walk(item))
