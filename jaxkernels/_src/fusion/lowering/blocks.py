"""Lowers a block, node by node. Elementwise nodes on large arrays of one shape share a loop."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxkernels._src.fusion.batch import operations
from jaxkernels._src.fusion.graph.nodes import Node, Value
from jaxkernels._src.fusion.lowering import (
    control,
    indexing,
    products,
    reductions,
    routines,
    rows,
    shapes,
)
from jaxkernels._src.fusion.lowering.scope import Scope
from jaxkernels._src.fusion.lowering.tensors import Cells, Shape, Stored, Tensor
from jaxkernels._src.fusion.scalars.complex import Element


def _small_elementwise(scope: Scope, node: Node) -> Tensor:
    shape, kernel = node.result.shape, scope.kernel
    operands: list[Any] = [np.broadcast_to(scope[value].cells(), shape) for value in node.operands]
    cells: Any = np.empty(shape, object)
    if kernel.row_lanes == 1:
        columns = zip(*(x.flat for x in operands), strict=True)
        cells.flat = [kernel.element(node, each) for each in columns]
        return Cells(scope.builder, cells, node.result.dtype)
    work = operations.work_per_entry(node)
    for run in rows.best_runs(shape, kernel.row_lanes, work, lambda i: [x[i] for x in operands]):
        packs = [rows.pack([x[index] for index in run]) for x in operands]
        rows.put(cells, run, kernel.element(node, packs))
    return Cells(scope.builder, cells, node.result.dtype)


_RULES: dict[str, Callable[[Scope, Node], Any]] = {
    "constant": shapes.constant,
    "iota": shapes.iota,
    "broadcast_in_dim": shapes.broadcast,
    "reshape": shapes.reshape,
    "transpose": shapes.transpose,
    "slice": shapes.slice_,
    "reverse": shapes.reverse,
    "concatenate": shapes.concatenate,
    "pad": shapes.pad,
    "dynamic_slice": indexing.dynamic_slice,
    "dynamic_update_slice": indexing.dynamic_update_slice,
    "gather": indexing.gather,
    "scatter": indexing.scatter,
    "reduce": reductions.reduce,
    "reduce_window": reductions.cumulative,
    "sort": reductions.sort,
    "top_k": reductions.top_k,
    "dot_general": products.dot_general,
    "custom_call": routines.custom_call,
    "while": control.loop,
    "case": control.case,
    "vote": control.vote,
    "lanes_vote": control.lanes_vote,
    "give_up": control.give_up,
    "optimization_barrier": lambda scope, node: [scope[value] for value in node.operands],
}
# These may overwrite memory, which a postponed node might still have to read.
_OVERWRITING = frozenset(("dynamic_update_slice", "scatter", "while", "case"))


class _Postponed:
    """Large elementwise nodes, by their shape without its 1s, until something needs one."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._groups: dict[Shape, list[tuple[int, Node]]] = {}
        self._shapes: dict[Value, Shape] = {}
        self._users: dict[Value, list[int]] = {}
        for position, inputs in enumerate(scope.inputs):
            for value in inputs:
                self._users.setdefault(value, []).append(position)

    def accepts(self, node: Node) -> bool:
        if self._scope.is_small(node.result.shape) if node.results else True:
            return False
        if node.op in ("reshape", "broadcast_in_dim"):
            dims = list(node.attributes.get("broadcast_dimensions", ()))
            shape = self._shapes.get(node.operands[0])
            return shape == shapes.without_units(node.result.shape) and dims == sorted(dims)
        return operations.is_elementwise(node)

    def add(self, node: Node) -> None:
        shape = self._shapes[node.result] = shapes.without_units(node.result.shape)
        self._groups.setdefault(shape, []).append((self._scope.position, node))

    def compute(self, values: list[Value] | None = None) -> None:
        """The groups that hold these values, or all."""
        needed = self._groups if values is None else map(self._shapes.get, values)
        for shape in list(needed):
            if shape in self._groups:
                self._loop(shape, self._groups.pop(shape))

    def _is_free(self, place: Stored, positions: set[int]) -> bool:
        """Whether nothing will read it after this group, which reads each entry where it lies."""
        scope = self._scope
        waiting = {position for group in self._groups.values() for position, _ in group}
        for reader in scope.readers(place.array):
            users = self._users.get(reader, ())
            if scope.last_use.get(reader, -1) >= scope.position or not waiting.isdisjoint(users):
                return False
            if not isinstance(scope[reader], Stored) and not positions.isdisjoint(users):
                return False
        return True

    def _loop(self, shape: Shape, group: list[tuple[int, Node]]) -> None:
        scope, positions = self._scope, {position for position, _ in group}
        varying: dict[Value, bool] = {}
        kept: dict[Value, Stored] = {}
        for _, node in group:
            result = node.result
            del self._shapes[result]
            inputs = (varying[x] if x in varying else scope[x].varying for x in node.operands)
            varying[result] = node.op == "once" or any(inputs)
            returned = scope.last_use.get(result) == len(scope.block.nodes)
            if returned or not positions.issuperset(self._users.get(result, ())):
                place = scope.destinations.get(result)
                if not place or not self._is_free(place, positions):
                    place = scope.new(result.shape, result.dtype, varying[result])
                kept[result] = place

        def compute(run: rows.Run) -> None:
            known: dict[Value, Element] = {}

            def fetch(x: Value) -> Element:
                return rows.pack([scope[x].at(shapes.spread(index, x.shape)) for index in run])

            for _, node in group:
                operands = [known[x] if x in known else fetch(x) for x in node.operands]
                known[node.result] = scope.kernel.element(node, operands)
            for value, stored in kept.items():
                for index, element in zip(run, rows.unpack(known[value], len(run)), strict=True):
                    stored.put(shapes.spread(index, value.shape), element)

        work = sum(operations.work_per_entry(node) for _, node in group)
        rows.for_each_run(scope.builder, shape, scope.kernel.row_lanes, compute, 2 + work)
        for value, stored in kept.items():
            scope.define(value, stored)


def lower_block(scope: Scope) -> list[Tensor]:
    postponed = _Postponed(scope)
    for scope.position, node in enumerate(scope.block.nodes):  # noqa: B020
        if postponed.accepts(node):
            postponed.add(node)
            continue
        postponed.compute(None if node.op in _OVERWRITING else scope.inputs[scope.position])
        if node.op not in ("while", "case", "give_up") and not any(x.size for x in node.results):
            results = [
                Cells(scope.builder, np.empty(x.shape, object), x.dtype) for x in node.results
            ]
        else:
            results = _RULES.get(node.op, _small_elementwise)(scope, node)
        for value, tensor in zip(
            node.results, results if isinstance(results, list) else [results], strict=True
        ):
            scope.define(value, tensor)
    scope.position = len(scope.block.nodes)
    postponed.compute()
    return [scope[value] for value in scope.block.operands]
