"""Whether a loop or a branch can run with one member in each lane.

Two things inside it may cross the batch. A *vote* is `any` or `all`, which the kernel can take. A
*partial* value is a sum over the batch of which each member keeps its own term: whatever is done
with it must be linear, and XLA adds the terms afterwards.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jaxkernels._src.fusion.batch import dimensions, operations
from jaxkernels._src.fusion.batch.axes import Axis
from jaxkernels._src.fusion.graph import simplify
from jaxkernels._src.fusion.graph.nodes import Block, Node, Use, Value, used

_ADDITIVE = frozenset(
    [
        "add",
        "subtract",
        "negate",
        "reshape",
        "transpose",
        "broadcast_in_dim",
        "slice",
        "reverse",
        "concatenate",
        "pad",
        "real",
        "imag",
        "conj",
        "complex",
    ]
)


# Why an operation is to be kept out of kernels, beyond what the lane IR lacks.
Refusal = Callable[[Node], str | None]


class Obstacle(NamedTuple):
    node: Node
    reason: str


def running_blocks(node: Node) -> list[Block]:
    """Those of a loop or a branch that the kernel itself runs."""
    if node.op not in operations.CONTROL:
        return []
    return [
        each for each in node.blocks if node.op == "while" or not operations.gives_up(node, each)
    ]


def running_nodes(node: Node) -> Iterator[Node]:
    yield node
    for block in running_blocks(node):
        for inner in block.nodes:
            yield from running_nodes(inner)


def running_uses(node: Node) -> Iterator[Use]:
    for inner in running_nodes(node):
        if inner.op in operations.CONTROL:
            owners: list[Node | Block] = [inner, *running_blocks(inner)]
            for owner in owners:
                yield from ((owner, index) for index in range(len(owner.operands)))
        else:
            yield from inner.outside_uses()


def summands(node: Node) -> list[int]:
    """The operands that must be partial together, for an operation that is linear in them."""
    op = node.op
    if op == "convert":  # Narrowed, or as integers of another width, the terms could overflow.
        before, after = node.operands[0].dtype, node.result.dtype
        return (
            [0] if before == after or (before.kind in "fc" and np.can_cast(before, after)) else []
        )
    if op in _ADDITIVE:
        return list(range(len(node.operands)))
    if op in ("reduce", "scatter") and operations.combiner(node) == "add":
        return [0, len(node.operands) - 1] if op == "scatter" or node.operands[1].known == 0 else []
    known = {"select": [1, 2], "dynamic_update_slice": [0, 1], "dynamic_slice": [0], "gather": [0]}
    return known.get(op, [])


def _is_linear(node: Node, index: int, partial: set[Value]) -> bool:
    if summands(node):
        return index in summands(node)
    if sum(operand in partial for operand in node.operands) > 1:
        return False
    target = operations.target_of(node)
    if node.op in ("multiply", "dot_general") or target == operations.MATMUL:
        return node.operands[index].dtype == node.result.dtype
    if node.op == "divide":
        return index == 0 and node.result.dtype.kind in "fc"
    return dimensions.RIGHT_HAND_SIDES.get(target or "") == index


def _partial_values(top: Node, axis: Axis) -> set[Value] | Obstacle:
    nodes = list(running_nodes(top))
    stack = [
        node.result for node in nodes if node in axis.eliminated_by and not operations.is_vote(node)
    ]
    partial: set[Value] = set()
    if not stack:
        return partial
    parents = {block: node for node in nodes for block in running_blocks(node)}
    users: dict[Value, list[Use]] = {}
    for use in running_uses(top):
        users.setdefault(used(use), []).append(use)
    while stack:
        value = stack.pop()
        if value in partial:
            continue
        partial.add(value)
        for owner, index in users.get(value, ()):
            node = owner if isinstance(owner, Node) else parents[owner]
            if node.op in operations.CONTROL:
                linear = owner is not (node if node.op == "case" else (*node.blocks, None)[0])
                results = simplify.slot(node, index)[1] if linear else []
            else:
                adds_to = node in axis.eliminated_by and node.op == "scatter" and index == 0
                linear = _is_linear(node, index, partial) and (adds_to or not axis.touches(node))
                results = node.results
            if not linear or any(result in axis.strides for result in results):
                return Obstacle(node, "it needs a sum over the batch")
            stack += results
    return partial


def _may_give_up(case: Node, in_loop: bool) -> bool:
    """Outside a loop XLA calls Python at little cost, so only errors are worth giving up for."""
    running = running_blocks(case)
    others = (branch for branch in case.blocks if branch not in running)
    return bool(running) and (in_loop or all(map(operations.seems_to_raise, others)))


def admit(top: Node, axis: Axis, refuses: Refusal) -> set[Value] | Obstacle:
    """The partial values of a node and of all within it, or why it cannot be in a kernel."""
    inside: set[Value] = set()
    for node in running_nodes(top):
        reason = refuses(node) or operations.why_unsupported(node)
        if node.op == "case" and not _may_give_up(node, in_loop=node is not top):
            reason = "it calls Python"
        if reason:
            return Obstacle(node, reason)
        inside.update(node.results, *(block.parameters for block in node.blocks))
    for use in running_uses(top):
        if used(use) in inside and not axis.agrees(use):
            mixer = use[0] if use not in axis.strides else used(use).node
            return Obstacle(mixer if isinstance(mixer, Node) else top, "it mixes members")
    return _partial_values(top, axis)
