"""Reading and writing at computed positions. As in XLA, a read is clamped into bounds, and a
scatter drops a window that is not wholly inside."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxkernels._src.fusion.graph.attributes import Indexing
from jaxkernels._src.fusion.graph.nodes import Node
from jaxkernels._src.fusion.lanes.ir import BOOL, INT32, INT64, Prefetch, Scalar
from jaxkernels._src.fusion.lowering import tensors
from jaxkernels._src.fusion.lowering.scope import Scope
from jaxkernels._src.fusion.lowering.tensors import (
    Cells,
    Index,
    Position,
    Shape,
    Stored,
    Tensor,
    View,
)
from jaxkernels._src.fusion.scalars.complex import Element

# A write that may land in up to this many places is a select in each of them.
MOST_PLACES = 12


def _clamped(start: Any, most: int) -> Position:
    if most == 0:
        return 0
    inside = start.apply("max", 0).apply("min", min(most, np.iinfo(start.dtype).max))
    return tensors.plain(inside.convert(INT32 if start.varying else INT64))


def _is_inside(start: Any, most: int) -> Scalar:
    return (start >= 0) & (start <= min(most, np.iinfo(start.dtype).max))


def _starts(scope: Scope, node: Node, first: int, window: Shape) -> list[Position]:
    room = zip(node.operands[first:], node.operands[0].shape, window, strict=True)
    return [_clamped(scope[start].at(()), extent - size) for start, extent, size in room]


def _offset(index: Index, starts: Index) -> list[Position]:
    return [tensors.shifted(i, start) for i, start in zip(index, starts, strict=True)]


def _varies(positions: Index) -> bool:
    return any(isinstance(position, Scalar) and position.varying for position in positions)


def _direction(position: Scalar) -> int:
    """1 if it seems to rise with a loop's counter, -1 if it falls, and else 0."""
    moving = [x for x in position.args if x.depth == position.depth and x.dtype != BOOL]
    if position.op == "bound":
        return 1
    if position.op == "neg" or (position.op == "sub" and moving == [position.args[1]]):
        return -_direction(moving[0])
    follows = position.op in ("add", "sub", "min", "max", "convert", "select")
    return _direction(moving[-1]) if follows and moving else 0


def _prefetch_next_row(x: Tensor, starts: Index, window: Shape) -> None:
    """A `scan` would otherwise wait for memory at each step."""
    row = starts[0] if starts else 0
    if not isinstance(x, Stored) or not isinstance(row, Scalar) or window != (1, *x.shape[1:]):
        return
    if row.depth and (step := _direction(row)):
        count = x.array.size // x.shape[0]
        following = (row + step).apply("max", 0).apply("min", x.shape[0] - 1)
        x.builder.add(Prefetch(x.array, following * count, count))


def dynamic_slice(scope: Scope, node: Node) -> Tensor:
    x, starts = scope[node.operands[0]], _starts(scope, node, 1, node.result.shape)
    if _varies(starts):
        return scope.build(node.result, True, lambda index: x.at(_offset(index, starts)))
    if scope.builder.machine.is_gpu:
        _prefetch_next_row(x, starts, node.result.shape)
    return scope.settled(View(x, node.result.shape, lambda index: _offset(index, starts)))


def _matches(index: Index, cell: Sequence[int]) -> Scalar | bool:
    flag: Any = True
    for position, wanted in zip(index, cell, strict=True):
        if isinstance(position, Scalar):
            flag = position.eq(wanted) & flag
        elif position != wanted:
            return False
    return flag


def _write_cells(
    cells: Sequence[np.ndarray],
    index: Index,
    mask: Any,
    update: Callable[[list[Element]], list[Element]],
) -> None:
    """Replaces, in each array, the entry at a position that may be computed."""
    ranges = [
        range(extent) if isinstance(position, Scalar) else (position,)
        for position, extent in zip(index, cells[0].shape, strict=True)
    ]
    for offsets in np.ndindex(*map(len, ranges)):
        cell = tuple(each[i] for each, i in zip(ranges, offsets, strict=True))
        old, chosen = [array[cell] for array in cells], mask & _matches(index, cell)
        for array, before, after in zip(cells, old, update(old), strict=True):
            array[cell] = tensors.choose(chosen, after, before)


def _stays_in_cells(x: Tensor, computed_dims: Sequence[int]) -> bool:
    places = math.prod(x.shape[dim] for dim in computed_dims)
    return isinstance(x, Cells) and places <= MOST_PLACES


def dynamic_update_slice(scope: Scope, node: Node) -> Tensor:
    x, shape = scope[node.operands[0]], node.operands[1].shape
    if not node.operands[1].size:
        return x
    starts = _starts(scope, node, 2, shape)
    if _stays_in_cells(x, [dim for dim, start in enumerate(starts) if isinstance(start, Scalar)]):
        cells = x.cells().copy()
        for index, new in np.ndenumerate(scope[node.operands[1]].cells()):
            _write_cells([cells], _offset(index, starts), True, lambda _, new=new: [new])  # type: ignore[misc]
        return Cells(scope.builder, cells, x.dtype)
    varying = x.varying or scope[node.operands[1]].varying or _varies(starts)
    result = scope.take(node.operands[0], varying)
    result.assign(scope[node.operands[1]], lambda index: _offset(index, starts))
    return result


class _Windows:
    """Finds the operand's entry for each entry of a gather's result or a scatter's updates."""

    def __init__(self, numbers: Indexing, operand: Shape, indices: Tensor, windows: Shape) -> None:
        self._numbers, self._indices = numbers, indices
        self._pairs = numbers.position_dims(len(windows), len(indices.shape))
        self._sliced = dict(
            zip(numbers.sliced_dims(len(operand)), numbers.window_dims, strict=True)
        )
        self._room = [
            extent - (windows[self._sliced[dim]] if dim in self._sliced else 1)
            for dim, extent in enumerate(operand)
        ]

    def locate(self, index: Index) -> tuple[list[Position], Scalar]:
        """The entry, with its window clamped, and whether the window was inside."""
        numbers, rank = self._numbers, len(self._indices.shape)
        where: list[Position] = [0] * (rank + 1)
        for window, dim in self._pairs:
            where[dim] = index[window]
        entry = [index[self._sliced[d]] if d in self._sliced else 0 for d in range(len(self._room))]
        for dim, source in zip(numbers.operand_batch_dims, numbers.index_batch_dims, strict=True):
            entry[dim] = where[source]
        inside = self._indices.builder.const(True, BOOL)
        for component, dim in enumerate(numbers.indexed_dims):
            where[numbers.index_vector_dim] = component
            start = self._indices.at(where[:rank])
            entry[dim] = tensors.shifted(entry[dim], _clamped(start, self._room[dim]))
            inside &= _is_inside(start, self._room[dim])
        return entry, inside


def gather(scope: Scope, node: Node) -> Tensor:
    x, indices = (scope[value] for value in node.operands)
    windows = _Windows(node["dimension_numbers"], x.shape, indices, node.result.shape)
    varying = x.varying or indices.varying
    shape, inner = node.result.shape, node["dimension_numbers"].window_dims
    window = tuple(extent if dim in inner else 1 for dim, extent in enumerate(shape))
    starts = tuple(1 if dim in inner else extent for dim, extent in enumerate(shape))
    if scope.is_small(shape) or not scope.is_small(starts):
        return scope.build(node.result, varying, lambda index: x.at(windows.locate(index)[0]), 4)
    result = scope.new(shape, x.dtype, varying)

    def copy(offsets: Index) -> None:  # The few windows are located once, outside this loop.
        for start in np.ndindex(starts):
            index = _offset(offsets, start)
            result.put(index, x.at(windows.locate(index)[0]))

    tensors.for_each(scope.builder, window, copy, 4 * math.prod(starts))
    return result


def scatter(scope: Scope, node: Node) -> list[Tensor]:
    count, numbers = len(node.results), node["scatter_dimension_numbers"]
    values, shape = node.operands[:count], node.operands[-1].shape
    x, indices = scope[values[0]], scope[node.operands[count]]

    def combine(index: Index) -> Callable[[list[Element]], list[Element]]:
        new = [scope[update].at(index) for update in node.operands[count + 1 :]]
        return lambda old: scope.kernel.evaluate(node.blocks[0], [*old, *new])

    computed = () if tensors.is_known(indices) else numbers.indexed_dims
    if scope.is_small(shape) and all(_stays_in_cells(scope[each], computed) for each in values):
        windows = _Windows(numbers, x.shape, indices, shape)
        cells = [scope[value].cells().copy() for value in values]
        for index in np.ndindex(shape):
            _write_cells(cells, *windows.locate(index), combine(index))
        return [Cells(scope.builder, c, v.dtype) for c, v in zip(cells, values, strict=True)]

    varying = any(scope[value].varying for value in node.operands)
    results = [scope.take(value, varying) for value in values]
    windows = _Windows(numbers, x.shape, scope[node.operands[count]], shape)
    for result in results:
        result.array.carried = True

    def update(index: Index) -> None:
        entry, inside = windows.locate(index)
        combined = combine(index)([result.at(entry) for result in results])
        for result, element in zip(results, combined, strict=True):
            result.put(entry, element, inside)

    may_collide = math.prod(shape) > math.prod(shape[dim] for dim in numbers.window_dims)
    (tensors.in_order if may_collide else tensors.for_each)(scope.builder, shape, update, 3)
    return list(results)
