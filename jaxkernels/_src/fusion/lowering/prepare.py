"""Passes over a member's graph that make its kernel better."""

import dataclasses
import itertools
import math
from typing import Any

from jaxkernels._src.fusion.batch import dimensions, operations
from jaxkernels._src.fusion.graph import counting, simplify
from jaxkernels._src.fusion.graph.nodes import Block, Node, Value, splice, substitute
from jaxkernels._src.fusion.lowering import slots, stacks

# Loops this short are written out. That makes constants of the rotations of JAX's random numbers.
_MOST_TRIPS, _MOST_NODES = 5, 400
# In instructions and entries. Among fewer, equal scalars are merged anyway.
_SLOW_FUNCTION, _FEWEST_NARROWED = 16, 24
_PINNED = frozenset(("while", "case", "give_up", "vote", "lanes_vote"))
_CHEAP = frozenset(
    [
        "add",
        "subtract",
        "multiply",
        "and",
        "or",
        "xor",
        "shift_left",
        "shift_right_logical",
        "constant",
        "convert",
        "slice",
        "reshape",
        "broadcast_in_dim",
        "compare",
        "select",
    ]
)


def _write_out(node: Node, operands: list[Value], into: list[Node]) -> list[Value] | None:
    counted = counting.counter(node) if node.op == "while" else None
    if not counted or counted[1] > _MOST_TRIPS:
        return None
    body = node.blocks[1]
    if counted[1] > 1 and (
        counted[1] * len(body.nodes) > _MOST_NODES or any(n.op not in _CHEAP for n in body.nodes)
    ):
        return None
    for _ in range(counted[1]):
        operands = splice(body, operands, into)
    return operands


def _multiply_out(node: Node, operands: list[Value], into: list[Node]) -> list[Value] | None:
    """A product with nothing to sum is elementwise, so it can share a loop with its users."""
    if node.op != "dot_general":
        return None
    numbers, (result,) = node["dot_dimension_numbers"], node.results
    if any(operands[0].shape[dim] != 1 for dim in numbers.lhs_contracting_dimensions):
        return None
    if any(operand.dtype != result.dtype for operand in operands):
        return None
    factors, start = [], len(numbers[0])
    for side, operand in enumerate(operands):
        free = dimensions.free_dims(node, side)
        places = dict(zip(numbers[side], itertools.count())) | dict(
            zip(free, itertools.count(start))
        )
        start += len(free)
        kept = sorted(places)
        squeezed = Value(tuple(operand.shape[dim] for dim in kept), operand.dtype)
        spread = {"broadcast_dimensions": tuple(places[dim] for dim in kept)}
        into.append(Node("reshape", [operand], [squeezed]))
        into.append(Node("broadcast_in_dim", [squeezed], [result.twin()], spread))
        factors.append(into[-1].result)
    into.append(Node("multiply", factors, [result.twin()]))
    return into[-1].results


def _changing_dims(value: Value) -> set[int]:
    node = value.node
    if node and node.op == "broadcast_in_dim":
        return {node["broadcast_dimensions"][dim] for dim in _changing_dims(node.operands[0])}
    return {dim for dim, extent in enumerate(value.shape) if extent > 1 and value.known is None}


def _narrow(node: Node, operands: list[Value], into: list[Node]) -> list[Value] | None:
    """A slow function of repeated entries, as `jacfwd` makes, is computed once for each."""
    if node.op not in ("divide", "sqrt") and operations.work_per_entry(node) < _SLOW_FUNCTION:
        return None
    result, changing = node.result, set[int]().union(*map(_changing_dims, operands))
    shape = tuple(extent if dim in changing else 1 for dim, extent in enumerate(result.shape))
    if result.size < max(2 * math.prod(shape), _FEWEST_NARROWED):
        return None
    corner = {"start_indices": (0,) * len(shape), "strides": (1,) * len(shape)}
    parts = [Node("slice", [x], [dataclasses.replace(x, shape=shape)], corner) for x in operands]
    narrow = dataclasses.replace(result, shape=shape)
    into += [*parts, Node(node.op, [x.result for x in parts], [narrow], node.attributes)]
    spread = {"broadcast_dimensions": tuple(range(len(shape)))}
    into.append(Node("broadcast_in_dim", [narrow], [result.twin()], spread))
    return into[-1].results


def _expand(node: Node, operands: list[Value], into: list[Node]) -> list[Value] | None:
    rules = (_write_out, _multiply_out, _narrow)
    return next(filter(None, (rule(node, operands, into) for rule in rules)), None)


def _hoist_invariants(block: Block, replacements: dict[Value, Value]) -> None:
    """What no trip changes leaves its loop. A gradient's `scan` would save it on every trip."""
    nodes: list[Node] = []
    for node in block.nodes:
        for inner in node.blocks if node.op in ("while", "case") else ():
            _hoist_invariants(inner, replacements)
        if node.op == "while":
            body, staying = node.blocks[1], []
            changing = set(body.parameters)
            for inner_node in body.nodes:
                inputs = (replacements.get(value, value) for value in inner_node.inputs())
                if inner_node.op in _PINNED or not changing.isdisjoint(inputs):
                    changing.update(inner_node.results)
                    staying.append(inner_node)
                else:
                    nodes.append(inner_node)
            for index, row in counting.stacked_rows(node).items():
                if replacements.get(row, row) not in changing:
                    dims = {"broadcast_dimensions": tuple(range(row.ndim))}
                    nodes.append(
                        Node("broadcast_in_dim", [row], [node.results[index].twin()], dims)
                    )
                    replacements[node.results[index]] = nodes[-1].result
            body.nodes = staying
        nodes.append(node)
    block.nodes = nodes


def _merge_equal(block: Block, seen: dict[Any, Node], replacements: dict[Value, Value]) -> None:
    outer = len(seen)
    for node in block.nodes:
        node.operands = [replacements.get(value, value) for value in node.operands]
        if node.op in ("while", "case"):
            for inner in node.blocks:
                _merge_equal(inner, seen, replacements)
        elif passed := slots.passed_on(node, node.operands):
            replacements.update(zip(node.results, passed, strict=True))
        elif (key := slots.key_of(node, node.operands)) and seen.setdefault(key, node) is not node:
            replacements.update(zip(node.results, seen[key].results, strict=True))
    while len(seen) > outer:
        seen.popitem()


def _merge_nodes(body: Block, replacements: dict[Value, Value]) -> None:
    _merge_equal(body, {}, replacements)


def _merge_slots(body: Block, replacements: dict[Value, Value]) -> None:
    for node in body.walk():
        if node.op == "while":
            slots.merge(node, replacements)


# Each notes values that are to stand for others. Inner loops profit from a second round.
_PASSES = (*(_merge_nodes, _merge_slots) * 2, _hoist_invariants, _merge_nodes, stacks.share)


def prepare(body: Block) -> Block:
    prepared = Block(body.parameters, [], [])
    prepared.operands = splice(body, body.parameters, prepared.nodes, _expand)
    for improve in _PASSES:
        replacements: dict[Value, Value] = {}
        improve(prepared, replacements)
        if replacements:
            substitute(prepared, replacements)
            simplify.remove_dead(prepared)
    return prepared
