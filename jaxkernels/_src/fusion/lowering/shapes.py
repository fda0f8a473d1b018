"""Constants, and operations that only move entries."""

from typing import Any

import numpy as np

from jaxkernels._src.fusion.graph.nodes import Node
from jaxkernels._src.fusion.lanes.ir import INT64, Scalar
from jaxkernels._src.fusion.lowering import tensors
from jaxkernels._src.fusion.lowering.scope import Scope
from jaxkernels._src.fusion.lowering.tensors import (
    Cells,
    Formula,
    Index,
    Shape,
    Stored,
    Tensor,
    View,
)
from jaxkernels._src.fusion.scalars import rules
from jaxkernels._src.fusion.scalars.complex import Element

_MOST_KNOWN = 128


def filled(scope: Scope, node: Node, element: Element) -> Tensor:
    varying = any(part.varying for part in tensors.parts(element))
    result = node.result
    return scope.settled(
        Formula(scope.builder, result.shape, result.dtype, varying, lambda _: element)
    )


def zeros(scope: Scope, node: Node) -> Tensor:
    return filled(scope, node, tensors.constant(scope.builder, 0, node.result.dtype))


def constant(scope: Scope, node: Node) -> Tensor:
    data, result = node["value"].array, node.result
    if data.size == 1:
        return filled(scope, node, tensors.constant(scope.builder, data.item(), result.dtype))
    table = scope.builder.table(np.ascontiguousarray(data).view(tensors.part_type(data.dtype)[0]))
    return scope.settled(Stored(scope.builder, result.shape, result.dtype, table))


def iota(scope: Scope, node: Node) -> Tensor:
    builder, result, segments = scope.builder, node.result, node["parts"]
    last_own = min((i for i, (_, axis) in enumerate(segments) if axis is None), default=0)

    def entry(index: Index) -> Element:
        rest = builder.const(0, INT64).like(index[node["iota_dimension"]]).convert(INT64)
        total, stride = builder.const(0, INT64), 1
        for i, (extent, axis) in reversed(list(enumerate(segments))):
            if axis is not None:
                digit = scope.kernel.coordinate(axis)
            else:
                digit, rest = rest if i == last_own else rest.apply("rem", extent), rest / extent
            total, stride = total + digit * stride, stride * extent
        if stride < 2**31 and result.dtype.itemsize < 8:
            total = total.convert(np.int32)  # Few processors convert vectors of int64.
        return rules.apply("convert", [total], result.dtype, {})

    varying = any(axis is not None for _, axis in segments)
    return scope.settled(Formula(builder, result.shape, result.dtype, varying, entry))


def _cells(scope: Scope, node: Node, cells: Any) -> Tensor:
    return Cells(scope.builder, np.asarray(cells, object), node.result.dtype)


def broadcast(scope: Scope, node: Node) -> Tensor:
    x, dims = scope[node.operands[0]], node["broadcast_dimensions"]
    if node.result.size == x.size and isinstance(x, Stored) and list(dims) == sorted(dims):
        return x.reshaped(node.result.shape)

    def locate(index: Index) -> Index:
        return [0 if extent == 1 else index[to] for to, extent in zip(dims, x.shape, strict=True)]

    if isinstance(x, Cells) and scope.is_small(node.result.shape):
        ordered = x.cells().transpose(np.argsort(dims)) if dims else x.cells()
        shape = [
            x.shape[dims.index(to)] if to in dims else 1 for to in range(len(node.result.shape))
        ]
        return _cells(scope, node, np.broadcast_to(ordered.reshape(shape), node.result.shape))
    return scope.settled(View(x, node.result.shape, locate))


def without_units(shape: Shape) -> Shape:
    return tuple(extent for extent in shape if extent != 1)


def spread(index: Index, shape: Shape) -> Index:
    """An index into `without_units(shape)`, as one into `shape`."""
    positions = iter(index)
    return [0 if extent == 1 else next(positions) for extent in shape]


def reshape(scope: Scope, node: Node) -> Tensor:
    x, shape = scope[node.operands[0]], node.result.shape
    if isinstance(x, Cells):
        return _cells(scope, node, x.cells().reshape(shape))
    if isinstance(x, Stored):
        return x.reshaped(shape)
    if without_units(shape) != without_units(x.shape):
        copy = scope.new(x.shape, x.dtype, x.varying)
        copy.assign(x)
        return copy.reshaped(shape)
    return View(
        x, shape, lambda i: spread([p for p, n in zip(i, shape, strict=True) if n != 1], x.shape)
    )


def transpose(scope: Scope, node: Node) -> Tensor:
    x, order = scope[node.operands[0]], node["permutation"]
    if isinstance(x, Cells):
        return _cells(scope, node, x.cells().transpose(order))
    moved = [dim for dim in order if x.shape[dim] != 1]
    if isinstance(x, Stored) and moved == sorted(moved):
        return x.reshaped(node.result.shape)
    inverse = np.argsort(order).tolist()
    return scope.settled(View(x, node.result.shape, lambda i: [i[dim] for dim in inverse]))


def slice_(scope: Scope, node: Node) -> Tensor:
    x, steps = (
        scope[node.operands[0]],
        list(zip(node["start_indices"], node["strides"], strict=True)),
    )

    def locate(index: Index) -> Index:
        return [i * stride + start for i, (start, stride) in zip(index, steps, strict=True)]

    return scope.settled(View(x, node.result.shape, locate))


def reverse(scope: Scope, node: Node) -> Tensor:
    x, dims = scope[node.operands[0]], node["dimensions"]

    def locate(index: Index) -> Index:
        return [x.shape[dim] - 1 - i if dim in dims else i for dim, i in enumerate(index)]

    return scope.settled(View(x, x.shape, locate))


def concatenate(scope: Scope, node: Node) -> Tensor:
    pieces, dim = [scope[x] for x in node.operands if x.size], node["dimension"]
    # Indices are often put together so, and are worth knowing.
    known = node.result.size <= _MOST_KNOWN and all(map(tensors.is_known, pieces))
    if known or scope.is_small(node.result.shape):
        return _cells(scope, node, np.concatenate([x.cells() for x in pieces], dim))
    result, start = (
        scope.new(node.result.shape, node.result.dtype, any(x.varying for x in pieces)),
        0,
    )
    for piece in pieces:
        result.assign(piece, lambda i, start=start: [*i[:dim], i[dim] + start, *i[dim + 1 :]])  # type: ignore[misc]
        start += piece.shape[dim]
    return result


def pad(scope: Scope, node: Node) -> Tensor:
    x, filling = (scope[value] for value in node.operands)
    shape, background = node.result.shape, filled(scope, node, filling.at(()))
    if not x.size:
        return background
    # Negative padding crops. What remains starts at `skipped`, and lands from `starts` on.
    skipped, starts, steps, counts = [], [], [], []
    for dim, (low, gap) in enumerate(
        zip(node["edge_padding_low"], node["interior_padding"], strict=True)
    ):
        step = gap + 1
        first = max(-(low // step), 0)
        last = min(x.shape[dim], (shape[dim] - 1 - low) // step + 1)
        skipped.append(first)
        starts.append(low + first * step)
        steps.append(step)
        counts.append(max(last - first, 0))
    kept = View(x, tuple(counts), lambda i: [p + n for p, n in zip(i, skipped, strict=True)])

    def place(index: Index) -> Index:
        return [i * step + start for i, step, start in zip(index, steps, starts, strict=True)]

    if scope.is_small(shape):
        cells: Any = background.cells().copy()
        for index in np.ndindex(kept.shape):
            cells[tuple(place(index))] = kept.at(index)
        return _cells(scope, node, cells)
    result = scope.new(shape, x.dtype, x.varying or filling.varying)
    result.assign(background)
    result.assign(kept, place)
    return result


def flag_of(tensor: Tensor) -> Scalar:
    """The one entry of a real array."""
    element = tensor.at((0,) * len(tensor.shape))
    assert isinstance(element, Scalar)
    return element
