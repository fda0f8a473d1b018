"""Finds what a loop carries needlessly: a copy of another slot, or a value that never changes.

Libraries carry whole states, and `vmap` hides the unchanged parts behind selects. The proof is by
induction: it assumes that all slots keep their first values, and weakens that until a trip
preserves it.
"""

from typing import Any

from jaxkernels._src.fusion.graph.nodes import Block, Node, Value

_MOST_ROUNDS = 12
_UNIQUE = frozenset(("give_up", "vote", "lanes_vote"))


def key_of(node: Node, operands: list[Value]) -> Any:
    """Equal for nodes that give equal results from these operands. None if it cannot be told."""
    if node.blocks or node.op in _UNIQUE:
        return None
    attributes = node.attributes
    if node.op == "constant" and node["value"].splat is not None:
        attributes = {"value": repr(node["value"].splat)}
    types = tuple((value.shape, value.dtype) for value in node.results)
    return (node.op, *operands, *attributes.items(), types)


def passed_on(node: Node, operands: list[Value]) -> list[Value] | None:
    """Its results, if they are among these operands or were what those came from."""
    if node.op == "transpose" and (earlier := operands[0].node) and earlier.op == "transpose":
        together = [earlier["permutation"][dim] for dim in node["permutation"]]
        return earlier.operands if together == sorted(together) else None
    if node.op == "select" and operands[1] is operands[2]:
        return operands[1:2]
    return operands if node.op == "optimization_barrier" else None


def _after_a_trip(body: Block, before: list[Value]) -> list[Value]:
    """For each slot, one value that stands for all that equal it."""
    same, seen = dict(zip(body.parameters, before, strict=True)), dict[Any, list[Value]]()
    for node in body.nodes:
        operands = [same.get(value, value) for value in node.operands]
        results = passed_on(node, operands)
        if results is None and (key := key_of(node, operands)):
            results = seen.setdefault(key, node.results)
        same.update(zip(node.results, results or node.results, strict=True))
    return [same.get(value, value) for value in body.operands]


def _leaders(loop: Node) -> list[int | None] | None:
    """For each slot, the first that always equals it, or None if it never changes."""
    body, slots = loop.blocks[1], range(len(loop.results))
    leaders: list[int | None] = [None for _ in slots]
    for _ in range(_MOST_ROUNDS):
        before = [
            loop.operands[i] if to is None else body.parameters[to] for i, to in enumerate(leaders)
        ]
        after, firsts = _after_a_trip(body, before), dict[Any, int]()
        weaker = [
            None
            if leaders[i] is None and after[i] is loop.operands[i]
            else firsts.setdefault((before[i], after[i], loop.results[i].varying), i)
            for i in slots
        ]
        if weaker == leaders:
            return leaders
        leaders = weaker
    return None


def merge(loop: Node, replacements: dict[Value, Value]) -> None:
    """Needless slots lose their users."""
    for index, leader in enumerate(_leaders(loop) or ()):
        for values in (loop.results, *(block.parameters for block in loop.blocks)):
            if leader != index:
                replacements[values[index]] = (
                    loop.operands[index] if leader is None else values[leader]
                )
