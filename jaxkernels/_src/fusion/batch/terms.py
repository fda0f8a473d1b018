"""The symbolic arrays of `votes`, and when an update of one changes nothing."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxkernels._src.fusion.graph.attributes import Indexing
from jaxkernels._src.fusion.graph.nodes import Node

Shape = tuple[int, ...]


class Detail(NamedTuple):
    """What tells apart the terms of one operation on the same arguments."""

    result: int
    dtype: np.dtype
    shapes: tuple[Shape, ...]  # Of the operands and results, unless it is elementwise.
    attributes: tuple[tuple[str, Any], ...]
    function: Any  # Its name, or else the node.

    def attribute(self, name: str) -> Any:
        return dict(self.attributes)[name]


class Term:
    """Equal arrays within one member may be one object. Different arrays never are."""

    __slots__ = ("args", "detail", "op")

    def __init__(self, op: str, args: tuple["Term", ...] = (), detail: Any = None) -> None:
        self.op, self.args, self.detail = op, args, detail


def _window(
    numbers: Indexing, shapes: Sequence[Shape], indices: Term
) -> list[tuple[int, Term | None]] | None:
    """If there is one window: its extent and its start along each dimension of the operand."""
    operand, index_shape, window = shapes
    starts = indices.args if indices.op == "concatenate" else (indices,)
    if not len(starts) == len(numbers.indexed_dims) == math.prod(index_shape):
        return None
    sliced = zip(numbers.sliced_dims(len(operand)), numbers.window_dims, strict=True)
    sizes = {dim: window[source] for dim, source in sliced}
    given = dict(zip(numbers.indexed_dims, starts, strict=True))
    return [
        (sizes.get(dim, 1), None if sizes.get(dim, 1) == extent else given.get(dim))
        for dim, extent in enumerate(operand)
    ]


def _unwrapped(start: Term, extent: int) -> Term | None:
    """i, if it is `where(i < 0, i + extent, i)`."""
    if start.op != "select":
        return None
    negative, shifted, i = start.args

    def applies(term: Term, op: str, number: int) -> bool:
        matches = term.op == op and term.args[0] is i and term.args[1].op == "number"
        return matches and term.args[1].detail[1] == repr(number)

    wraps = applies(negative, "compare", 0) and applies(shifted, "add", extent)
    return i if wraps and negative.detail.attribute("comparison_direction") == "LT" else None


def _narrowed(start: Term | None) -> Term | None:
    return start.args[0] if start and start.op == "convert" and start.detail.dtype == "i4" else None


def _same_if_inside(written: Term | None, read: Term | None, extent: int) -> bool:
    """JAX narrows a scatter's index after it counts from the end, and a gather's before."""
    if written is read:
        return True
    wide = _narrowed(written)
    index = wide and _unwrapped(wide, extent)
    return bool(index and read) and index is _narrowed(read and _unwrapped(read, extent))


def _scatters_back(node: Node, indices: Term, read: Term) -> bool:
    """Where the gather's index is clamped, the scatter drops its update."""
    ours = (node["scatter_dimension_numbers"], tuple(x.shape for x in node.operands), indices)
    theirs = (read.detail.attribute("dimension_numbers"), read.detail.shapes, read.args[1])
    if ours == theirs:
        return True
    written, fetched, shape = _window(*ours), _window(*theirs), node.result.shape
    if not written or not fetched or theirs[1][0] != shape:
        return False
    return all(
        size == other_size and _same_if_inside(start, other_start, extent)
        for (size, start), (other_size, other_start), extent in zip(
            written, fetched, shape, strict=True
        )
    )


def writes_back(node: Node, args: Sequence[Term]) -> bool:
    """Whether it stores what was just read from the same place."""
    if node.op == "dynamic_update_slice":
        read, shapes = args[1], (node.result.shape, node.operands[1].shape)
        same = read.op == "dynamic_slice" and read.args == (args[0], *args[2:])
        return same and (read.detail.shapes[0], read.detail.shapes[-1]) == shapes
    if node.op != "scatter" or len(args) != 3:
        return False
    (array, indices, read), block = args, node.blocks[0]
    replaces = not block.nodes and block.operands == block.parameters[1:]
    is_own = read.op == "gather" and read.args[0] is array
    return replaces and is_own and _scatters_back(node, indices, read)
