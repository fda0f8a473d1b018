"""Elementwise nodes. Those on large arrays of one shape share a loop, or join a reduction's."""

import functools
from typing import Any

import numpy as np

from jaxkernels._src.fusion.batch import operations
from jaxkernels._src.fusion.graph.nodes import Node, Value
from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lowering import rows, shapes, tensors
from jaxkernels._src.fusion.lowering.scope import Scope
from jaxkernels._src.fusion.lowering.tensors import Cells, Formula, Index, Shape, Stored, Tensor
from jaxkernels._src.fusion.scalars.complex import Element

# In instructions. A reduction repeats what joins it in each of several unrolled terms.
_LONG_FUNCTION, _MOST_PAIRED_WORK, _MOST_JOINED_WORK = 16, 600, 12

Group = dict[int, Node]  # By position in the block.


def _dealt_out(scope: Scope, node: Node, entries: list[tuple[Element, ...]]) -> list[Element]:
    """Each thread of a team computes a few of the entries, and passes them to the others."""
    builder, known = scope.builder, dict[Any, Element]()
    distinct = list({_key(operands): operands for operands in entries}.values())
    for start in range(0, len(distinct), builder.team):
        run = distinct[start : start + builder.team]
        own = run[0]
        for rank, operands in enumerate(run):
            is_mine = builder.rank().eq(rank)
            own = tuple(map(functools.partial(tensors.choose, is_mine), operands, own))
        result = scope.kernel.element(node, own)
        for rank, operands in enumerate(run):
            known[_key(operands)] = tensors.of_rank(result, rank) if len(run) > 1 else result
    return [known[_key(operands)] for operands in entries]


def _key(operands: tuple[Element, ...]) -> tuple[ir.Scalar, ...]:
    return tuple(x for each in operands for x in tensors.parts(each))


def _is_slow_on_a_gpu(node: Node) -> bool:
    is_iterated = node.op in ("divide", "sqrt", "rsqrt") and node.result.dtype.kind in "fc"
    return is_iterated or operations.work_per_entry(node) >= _LONG_FUNCTION


def small(scope: Scope, node: Node) -> Tensor:
    shape, kernel = node.result.shape, scope.kernel
    operands: list[Any] = [np.broadcast_to(scope[value].cells(), shape) for value in node.operands]
    cells: Any = np.empty(shape, object)
    if kernel.row_lanes == 1:
        entries = list(zip(*(x.flat for x in operands), strict=True))
        dealt = scope.builder.free_threads > 1 and _is_slow_on_a_gpu(node)
        if dealt and not all(tensors.is_known(scope[value]) for value in node.operands):
            cells.flat = _dealt_out(scope, node, entries)
        else:
            cells.flat = [kernel.element(node, each) for each in entries]
        return Cells(scope.builder, cells, node.result.dtype)
    work = operations.work_per_entry(node)
    for run in rows.best_runs(shape, kernel.row_lanes, work, lambda i: [x[i] for x in operands]):
        packs = [rows.pack([x[index] for index in run]) for x in operands]
        rows.put(cells, run, kernel.element(node, packs))
    return Cells(scope.builder, cells, node.result.dtype)


def _entries(scope: Scope, group: Group, run: rows.Run) -> dict[Value, Element]:
    known: dict[Value, Element] = {}

    def fetch(x: Value) -> Element:
        return rows.pack([scope[x].at(shapes.spread(index, x.shape)) for index in run])

    for node in group.values():
        operands = [known[x] if x in known else fetch(x) for x in node.operands]
        known[node.result] = scope.kernel.element(node, operands)
    return known


def _varying(scope: Scope, group: Group) -> dict[Value, bool]:
    varying: dict[Value, bool] = {}
    for node in group.values():
        inputs = (varying[x] if x in varying else scope[x].varying for x in node.operands)
        varying[node.result] = node.op == "once" or any(inputs)
    return varying


def _formula(scope: Scope, group: Group, value: Value) -> Formula:
    def entry(index: Index) -> Element:
        long = [position for position, n in zip(index, value.shape, strict=True) if n != 1]
        return _entries(scope, group, [long])[value]

    return Formula(scope.builder, value.shape, value.dtype, _varying(scope, group)[value], entry)


def _fill(scope: Scope, shape: Shape, group: Group, places: dict[Value, Stored]) -> None:
    lanes = scope.kernel.row_lanes

    def trip(indices: rows.Run) -> None:
        runs = [indices[start : start + lanes] for start in range(0, len(indices), lanes)]
        computed = list(map(functools.partial(_entries, scope, group), runs))
        if len(runs) > 1:
            chains = [[x for each in places for x in tensors.parts(row[each])] for row in computed]
            scope.builder.add(ir.Abreast(chains))
        for run, row in zip(runs, computed, strict=True):
            for value, place in places.items():
                for index, element in zip(run, rows.unpack(row[value], len(run)), strict=True):
                    place.put(shapes.spread(index, value.shape), element)

    works = list(map(operations.work_per_entry, group.values()))
    # A long function mostly waits for its own results, so a processor can do two at once.
    paired = (
        scope.builder.machine.vector_bytes > 0
        and max(works) >= _LONG_FUNCTION
        and sum(works) <= _MOST_PAIRED_WORK
        and min(shape[-1:], default=0) >= 4 * lanes
    )
    rows.for_each_run(scope.builder, shape, lanes * (1 + paired), trip, 2 + sum(works))


class Postponed:
    """Large elementwise nodes, by their shape without its 1s, until something needs one."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._groups: dict[Shape, Group] = {}
        self._shapes: dict[Value, Shape] = {}
        self._waiting: set[int] = set()  # The positions of nodes that have yet to read memory.
        self._users: dict[Value, list[int]] = {}
        for position, inputs in enumerate([*scope.inputs, scope.block.operands]):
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
        self._groups.setdefault(shape, {})[self._scope.position] = node
        self._waiting.add(self._scope.position)

    def compute(self, values: list[Value] | None = None) -> None:
        """The groups that hold these values, or all."""
        needed = self._groups if values is None else map(self._shapes.get, values)
        for shape in list(needed):
            if shape in self._groups:
                self._loop(shape, self._groups.pop(shape))

    def join(self, reduction: Node) -> None:
        """Lets it compute the terms that nothing else needs, so that they are never stored."""
        scope, terms = self._scope, reduction.operands[0]
        if terms not in self._shapes or len(reduction.results) > 1 or scope.kernel.row_lanes > 1:
            return
        group, joined, work = self._groups[self._shapes[terms]], {scope.position}, 0
        for position, node in reversed(group.items()):
            more = work + operations.work_per_entry(node)
            users = self._users.get(node.result)
            if users and joined.issuperset(users) and more <= _MOST_JOINED_WORK:
                joined.add(position)
                work = more
        own = {position: group.pop(position) for position in sorted(joined & group.keys())}
        if own:
            for node in own.values():
                del self._shapes[node.result]
            self.compute([x for node in own.values() for x in node.operands] + reduction.operands)
            self._waiting -= own.keys()
            scope.define(terms, _formula(scope, own, terms))

    def _is_free(self, place: Stored, group: Group) -> bool:
        """Whether nothing will read it after this group, which reads each entry where it lies."""
        scope = self._scope
        for reader in scope.readers(place.array):
            users = self._users.get(reader, ())
            later = scope.last_use.get(reader, -1) >= scope.position
            if later or not self._waiting.isdisjoint(users):
                return False
            if not isinstance(scope[reader], Stored) and not group.keys().isdisjoint(users):
                return False
        return True

    def _loop(self, shape: Shape, group: Group) -> None:
        scope, places = self._scope, {}
        self._waiting -= group.keys()
        for result, varying in _varying(scope, group).items():
            del self._shapes[result]
            if not group.keys() >= set(self._users.get(result, ())):
                place = scope.destinations.get(result)
                if not place or not self._is_free(place, group):
                    place = scope.new(result.shape, result.dtype, varying)
                places[result] = place
        if places:
            _fill(scope, shape, group, places)
        for value, place in places.items():
            scope.define(value, place)
