"""`argmax` and `argmin`.

JAX's function for them allows for terms that come in any order. A kernel has them in order, and
then a comparison decides: the first of the best wins, and the first NaN beats all.
"""

from collections.abc import Callable
from typing import Any

from jaxkernels._src.fusion.graph.nodes import Block, Node, Value


def _spelled(value: Value, block: Block) -> Any:
    """As nested tuples, with a number for each parameter."""
    if value in block.parameters or value.node not in block.nodes:
        return block.parameters.index(value) if value in block.parameters else None
    node = value.node
    total = node.attributes.get("compare_type") == "TOTALORDER"
    name = None if total else node.attributes.get("comparison_direction", node.op)
    return (name, *(_spelled(operand, block) for operand in node.operands))


def _jaxs(direction: str) -> list[Any]:
    keeps = ("or", (direction, 0, 2), ("NE", 0, 0))
    return [
        ("select", keeps, 0, 2),
        ("select", ("or", keeps, ("and", ("EQ", 0, 2), ("LT", 1, 3))), 1, 3),
    ]


def by_position(x: list[Any], y: list[Any]) -> tuple[list[Any], list[Any]]:
    """Two pairs of a value and its position, the earlier first."""
    ordered, pairs = x[1] <= y[1], list(zip(x, y, strict=True))
    return [ordered.select(a, b) for a, b in pairs], [ordered.select(b, a) for a, b in pairs]


def in_order(node: Node) -> Callable[[list[Any], list[Any]], list[Any]] | None:
    """A shorter function for such a `reduce`. Of two zeros, it may keep the other as the value."""
    block, numbers = node.blocks[0], node.operands[1].node
    if len(node.results) != 2 or len(block.nodes) != 9 or node.operands[0].dtype.kind not in "iuf":
        return None
    if not numbers or numbers.op != "iota" or node["dimensions"] != (numbers["iota_dimension"],):
        return None
    spelled = [_spelled(value, block) for value in block.operands]
    if node.operands[3].known != 0 or spelled not in (_jaxs("GT"), _jaxs("LT")):
        return None

    def combine(best: list[Any], term: list[Any]) -> list[Any]:
        no_better = term[0] <= best[0] if spelled == _jaxs("GT") else term[0] >= best[0]
        keeps = no_better | best[0].ne(best[0])
        return [keeps.select(*pair) for pair in zip(best, term, strict=True)]

    return combine
