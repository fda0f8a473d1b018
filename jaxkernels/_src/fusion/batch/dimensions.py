"""How each operation's dimensions correspond.

A *factor* is a set of dimensions along which the operation does the same thing at every index, so
that it can be a batch. A dimension that is in no factor is sliced, permuted or mixed.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from jaxkernels._src.fusion.batch import operations
from jaxkernels._src.fusion.graph.attributes import Indexing
from jaxkernels._src.fusion.graph.nodes import Node


class Factor(NamedTuple):
    dims: Sequence[int | None]  # For each operand, then each result.
    eliminates: bool = False  # The results are sums over it, or a vote.


def _aligned(node: Node, skip: Sequence[int] = ()) -> list[Factor]:
    """Arrays of one rank, beside scalars."""
    values = [*node.operands, *node.results]
    return [
        Factor([dim if value.shape else None for value in values])
        for dim in range(len(node.result.shape))
        if dim not in skip
    ]


def _changed(before: Sequence[int], after: Sequence[int]) -> list[int]:
    return [dim for dim, extent in enumerate(before) if extent != after[dim]]


def _broadcast(node: Node) -> list[Factor]:
    shape, dims = node.result.shape, node["broadcast_dimensions"]
    kept = {to: dim for dim, to in enumerate(dims) if node.operands[0].shape[dim] == shape[to]}
    return [Factor([kept.get(dim), dim]) for dim in range(len(shape))]


def _pad(node: Node) -> list[Factor]:
    pads = zip(
        node["edge_padding_low"], node["edge_padding_high"], node["interior_padding"], strict=True
    )
    return _aligned(node, [dim for dim, amounts in enumerate(pads) if any(amounts)])


def _reduce(node: Node) -> list[Factor]:
    count, reduced = len(node.results), node["dimensions"]
    kept = [dim for dim in range(len(node.operands[0].shape)) if dim not in reduced]
    factors = [Factor([dim] * count + [None] * count + [to] * count) for to, dim in enumerate(kept)]
    is_sum = operations.combiner(node) == "add" and node.operands[1].known == 0
    if (is_sum and node.result.dtype != bool) or operations.is_vote(node):
        factors += [Factor([dim, None, None], True) for dim in reduced]
    return factors


def free_dims(node: Node, side: int) -> list[int]:
    numbers = node["dot_dimension_numbers"]
    taken = numbers[side] + numbers[side + 2]
    return [dim for dim in range(len(node.operands[side].shape)) if dim not in taken]


def _dot(node: Node) -> list[Factor]:
    numbers = node["dot_dimension_numbers"]
    pairs: list[tuple[int | None, int | None]] = [
        *zip(*numbers[:2], strict=True),
        *((dim, None) for dim in free_dims(node, 0)),
        *((None, dim) for dim in free_dims(node, 1)),
    ]
    factors = [Factor([*pair, to]) for to, pair in enumerate(pairs)]
    if node.result.dtype != bool:
        factors += [Factor([*pair, None], True) for pair in zip(*numbers[2:], strict=True)]
    return factors


def _indexed(
    numbers: Indexing, operand: Sequence[int], indices: Sequence[int], windows: Sequence[int]
) -> list[tuple[int | None, int | None, int]]:
    """Corresponding dimensions of the operand, the indices and the windows."""
    batch = dict(zip(numbers.index_batch_dims, numbers.operand_batch_dims, strict=True))
    found: list[tuple[int | None, int | None, int]] = [
        (batch.get(index), index, window)
        for window, index in numbers.position_dims(len(windows), len(indices))
    ]
    for window, dim in zip(numbers.window_dims, numbers.sliced_dims(len(operand)), strict=True):
        if windows[window] == operand[dim] and dim not in numbers.indexed_dims:
            found.append((dim, None, window))
    return found


def _gather(node: Node) -> list[Factor]:
    shapes = [value.shape for value in (*node.operands, node.result)]
    return [Factor(dims) for dims in _indexed(node["dimension_numbers"], *shapes)]


def _scatter(node: Node) -> list[Factor]:
    count = len(node.results)
    shapes = [node.operands[i].shape for i in (0, count, count + 1)]
    adds = operations.combiner(node) == "add" and node.result.dtype != bool
    return [
        Factor([dim] * count + [index] + [window] * count + [dim] * count, dim is None)
        for dim, index, window in _indexed(node["scatter_dimension_numbers"], *shapes)
        if dim is not None or adds
    ]


# The operand of each solver that holds independent right-hand sides.
RIGHT_HAND_SIDES = {
    "jaxkernels_trsm": 1,
    "jaxkernels_potrs": 1,
    "jaxkernels_getrs": 2,
    "jaxkernels_ormqr": 2,
}


def _custom_call(node: Node) -> list[Factor]:
    target, shape = node["call_target_name"], node.result.shape
    signature = operations.signature(target)
    if signature is None:
        return _aligned(node)
    rank = len(shape) - len(signature.results[0].core)
    values = [*node.operands, *node.results]
    factors = [
        Factor([dim if value.shape[dim] == shape[dim] else None for value in values])
        for dim in range(rank)
        if all(value.shape[dim] in (1, shape[dim]) for value in values)
    ]
    if target in RIGHT_HAND_SIDES:
        dim = rank + bool(operations.flags(node).get("left", True))
        factors.append(Factor([None] * RIGHT_HAND_SIDES[target] + [dim, dim]))
    if target == operations.MATMUL:
        a, b = (rank + bool(operations.flags(node)[f"transpose_{name}"]) for name in "ab")
        other_a, other_b = 2 * rank + 1 - a, 2 * rank + 1 - b
        factors += [
            Factor([a, None, rank]),
            Factor([None, other_b, rank + 1]),
            Factor([other_a, b, None], True),
        ]
    return factors


_RULES: dict[str, Callable[[Node], list[Factor]]] = {
    "constant": lambda node: _aligned(node) if node.result.known is not None else [],
    "broadcast_in_dim": _broadcast,
    "transpose": lambda node: [Factor([dim, to]) for to, dim in enumerate(node["permutation"])],
    "slice": lambda node: _aligned(node, _changed(node.operands[0].shape, node.result.shape)),
    "dynamic_slice": lambda node: _aligned(
        node, _changed(node.operands[0].shape, node.result.shape)
    ),
    "dynamic_update_slice": lambda node: _aligned(
        node, _changed(node.operands[1].shape, node.result.shape)
    ),
    "reverse": lambda node: _aligned(node, node["dimensions"]),
    "concatenate": lambda node: _aligned(node, [node["dimension"]]),
    "pad": _pad,
    "sort": lambda node: _aligned(node, [node["dimension"] % len(node.result.shape)]),
    "top_k": lambda node: _aligned(node, [len(node.result.shape) - 1]),
    "reduce_window": lambda node: _aligned(node, operations.cumulative(node)[:1]),  # type: ignore[index]
    "reduce": _reduce,
    "dot_general": _dot,
    "gather": _gather,
    "scatter": _scatter,
    "custom_call": _custom_call,
}


def factors(node: Node) -> list[Factor]:
    """For a supported operation other than a reshape, a loop, a branch or a barrier."""
    return _RULES.get(node.op, _aligned)(node)
