"""Loops, branches and votes."""

from collections.abc import Iterator, Sequence

import numpy as np

from jaxkernels._src.fusion.batch import census
from jaxkernels._src.fusion.graph import counting, simplify
from jaxkernels._src.fusion.graph.nodes import Block, Node, Value
from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lanes.ir import Scalar
from jaxkernels._src.fusion.lowering import indexing, rows, shapes, tensors
from jaxkernels._src.fusion.lowering.scope import Scope
from jaxkernels._src.fusion.lowering.tensors import Cells, Shape, Stored, Tensor

_WRITES = ("dynamic_update_slice", "scatter")


def _runs(scope: Scope, shape: Shape) -> list[list[tuple[int, ...]]]:
    """A matrix crosses from block to block with its rows packed, as products leave them."""
    is_matrix = len(shape) > 1 and min(shape[-2:]) > 2
    return rows.runs(shape, len(shape) - 1 if is_matrix else None, scope.kernel.row_lanes)


def _scalars(scope: Scope, tensor: Tensor) -> list[Scalar]:
    cells = tensor.cells()
    packs = (rows.pack([cells[index] for index in run]) for run in _runs(scope, tensor.shape))
    return [part for each in packs for part in tensors.parts(each)]


def _varying(scope: Scope, value: Value) -> list[bool]:
    """For each of its `_scalars`."""
    count = tensors.part_type(value.dtype)[1]
    return [
        value.varying or len(run) > 1 for run in _runs(scope, value.shape) for _ in range(count)
    ]


def _from_scalars(scope: Scope, value: Value, scalars: Iterator[Scalar]) -> Tensor:
    count, cells = tensors.part_type(value.dtype)[1], np.empty(value.shape, object)
    for run in _runs(scope, value.shape):
        rows.put(cells, run, tensors.whole([next(scalars) for _ in range(count)]))
    return Cells(scope.builder, cells, value.dtype)


def _carried_memory(scope: Scope, loop: Node) -> dict[int, Stored]:
    """For the slots that are large, or that are written at one of many computed places."""
    body, stacked = loop.blocks[1], counting.stacked_rows(loop)
    users, memory = simplify.users(body), {}
    for index, value in enumerate(loop.results):
        uses = users[body.parameters[index]]
        writers = [n for n, i in uses if isinstance(n, Node) and n.op in _WRITES and i == 0]
        places = max((value.size // max(census.moved(n).size, 1) for n in writers), default=0)
        if scope.is_small(value.shape) and places <= indexing.MOST_PLACES:
            continue
        if index in stacked:
            memory[index] = scope.new(value.shape, value.dtype, value.varying)
        else:
            memory[index] = scope.take(loop.operands[index], value.varying)
        memory[index].array.carried = True
    return memory


def _deliver(scope: Scope, results: Sequence[Tensor], memory: dict[int, Stored]) -> list[Scalar]:
    """Copies a block's results to their memory, and returns the scalars of the others."""
    arrays, moves = {place.array for place in memory.values()}, []
    for index, place in memory.items():
        result = results[index]
        if not (isinstance(result, Stored) and result.array is place.array):
            moves.append((place, result.copy() if result.array in arrays else result))
    scalars = [
        x for i, result in enumerate(results) if i not in memory for x in _scalars(scope, result)
    ]
    for place, result in moves:
        place.assign(result)
    return scalars


def _collect(
    scope: Scope, values: Sequence[Value], memory: dict[int, Stored], scalars: Sequence[Scalar]
) -> list[Tensor]:
    rest = iter(scalars)
    return [memory.get(i) or _from_scalars(scope, value, rest) for i, value in enumerate(values)]


def loop(scope: Scope, node: Node) -> list[Tensor]:
    kernel, (head, body) = scope.kernel, node.blocks
    memory = _carried_memory(scope, node)
    in_scalars = [i for i in range(len(node.results)) if i not in memory]
    initial = [x for i in in_scalars for x in _scalars(scope, scope[node.operands[i]])]
    varying = [each for i in in_scalars for each in _varying(scope, node.results[i])]
    active = scope.active

    def enter(block: Block, carried: list[Scalar]) -> None:
        state = _collect(scope, node.results, memory, carried)
        kernel.tensors.update(zip(block.parameters, state, strict=True))

    def goes_on(carried: list[Scalar]) -> Scalar:
        nonlocal active
        enter(head, carried)
        flag = shapes.flag_of(kernel.lower_block(Scope(kernel, head, (), scope.active))[0])
        for inner in head.nodes:
            if inner.op == "lanes_vote" and inner.attributes.get("ends_loop"):
                active = _voters(scope, inner)
        return flag

    def step(carried: list[Scalar]) -> list[Scalar]:
        enter(body, carried)
        inner = Scope(kernel, body, [place.array for place in memory.values()], active)
        inner.destinations = {body.operands[index]: place for index, place in memory.items()}
        return _deliver(scope, kernel.lower_block(inner), memory)

    finals = scope.builder.loop(initial, goes_on, step, varying)
    return _collect(scope, node.results, memory, finals)


def case(scope: Scope, node: Node) -> list[Tensor]:
    kernel, selector = scope.kernel, shapes.flag_of(scope[node.operands[0]])
    memory: dict[int, Stored] = {}
    owned: list[ir.Array] = []
    for index, value in enumerate(node.results):
        # A branch that passes an array on lets the others change it in place.
        passed = (block.operands[index] for block in node.blocks)
        outer = next((x for x in passed if x in scope.last_use), None)
        if outer and scope[outer].array not in owned and scope.reusable(outer, value.varying):
            memory[index] = scope[outer]  # type: ignore[assignment]
            owned.append(memory[index].array)
        elif not scope.is_small(value.shape):
            memory[index] = scope.new(value.shape, value.dtype, value.varying)

    def run(number: int) -> list[Scalar]:
        inner = Scope(kernel, node.blocks[number], owned, scope.active)
        return _deliver(scope, kernel.lower_block(inner), memory)

    def choose(number: int) -> list[Scalar]:
        if number == len(node.blocks) - 1:  # It also takes the indices that are out of range.
            return run(number)
        flag = selector.eq(number)
        if flag.op == "const":
            return run(number) if flag.detail else choose(number + 1)
        return scope.builder.branch(flag, lambda: run(number), lambda: choose(number + 1))

    return _collect(scope, node.results, memory, choose(0))


def _voters(scope: Scope, node: Node) -> Scalar:
    flag = shapes.flag_of(scope[node.operands[0]])
    return flag if scope.active is None else flag & scope.active


def lanes_vote(scope: Scope, node: Node) -> Tensor:
    return shapes.filled(scope, node, scope.builder.any(_voters(scope, node)))


def vote(scope: Scope, node: Node) -> Tensor:
    flag = shapes.flag_of(scope[node.operands[0]])
    return shapes.filled(scope, node, scope.builder.vote(flag) if flag.varying else flag)


def give_up(scope: Scope, node: Node) -> list[Tensor]:
    scope.builder.add(ir.GiveUp())
    zeros = (tensors.constant(scope.builder, 0, x.dtype) for x in node.results)
    return [
        tensors.Formula(scope.builder, x.shape, x.dtype, False, lambda _, zero=zero: zero)
        for x, zero in zip(node.results, zeros, strict=True)
    ]
