"""A whole kernel: it reads a group's members, runs their graph, and writes the results."""

import math

from jaxkernels._src.fusion.batch.member import Boundary, Member, segments
from jaxkernels._src.fusion.graph.nodes import Value
from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lanes.builder import Builder
from jaxkernels._src.fusion.lowering import blocks, tensors
from jaxkernels._src.fusion.lowering.scope import Kernel, Scope
from jaxkernels._src.fusion.lowering.tensors import Stored, Tensor


def _port(buffer: int, boundary: Boundary, batch_shape: tuple[int, ...]) -> ir.Port:
    count = tensors.part_type(boundary.value.dtype)[1]
    placement = tuple(stride and stride * count for stride in boundary.placement)
    runs = segments(boundary.value.size * count, placement, batch_shape)
    return ir.Port(
        buffer,
        tuple(stride or 0 for stride in placement),
        tuple((extent, stride) for extent, stride, axis in runs if axis is None),
    )


def _in_buffer(builder: Builder, buffer: int, value: Value) -> Stored:
    real, count = tensors.part_type(value.dtype)
    array = ir.Array(real, count * value.size, False, buffer)
    return Stored(builder, value.shape, value.dtype, array)


def _read(scope: Scope, member: Member, buffer: int) -> Tensor:
    value, boundary = member.body.parameters[buffer], member.inputs[buffer]
    if not value.varying:
        return scope.settled(_in_buffer(scope.builder, buffer, value))
    stored = scope.new(value.shape, value.dtype, True)
    scope.builder.add(
        ir.Transfer("read", stored.array, _port(buffer, boundary, member.batch_shape))
    )
    return scope.settled(stored, backed=True)


def _write(builder: Builder, member: Member, number: int, tensor: Tensor) -> None:
    boundary, buffer = member.outputs[number], len(member.inputs) + number
    if not tensor.size:
        return
    if boundary.partial or any(boundary.placement):
        port = _port(buffer, boundary, member.batch_shape)
        direction = "sum" if boundary.partial else "write"
        builder.add(ir.Transfer(direction, tensor.stored(True).array, port))
        return

    def copy() -> list[ir.Scalar]:
        _in_buffer(builder, buffer, boundary.value).assign(tensor)
        return []

    if member.batch_shape:  # All groups have it, and the first one writes it.
        builder.branch(builder.any(builder.member().eq(0)), copy)
    else:
        copy()


def _pinned(builder: Builder) -> set[ir.Array]:
    """The arrays that the library reads or writes, which must be in the kernel's own memory."""
    steps = [x for x in builder.open[0].walk() if isinstance(x, ir.Routine | ir.Transfer)]
    return {array for step in steps for array in (*step.reads(), *step.writes())}


def _lodge(builder: Builder, member: Member, results: list[Tensor]) -> list[int]:
    """In lockstep, a result need not take up state as well. Returns those that may lodge."""
    if not any(isinstance(item, ir.Vote) for item in builder.open[0].walk()):
        return []
    pinned, arrays, lodgers = _pinned(builder), [tensor.array for tensor in results], []
    for number, (tensor, output) in enumerate(zip(results, member.outputs, strict=True)):
        if not isinstance(tensor, Stored) or not tensor.varying or output.partial:
            continue
        shape = member.batch_shape
        in_order = tuple(tensor.size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        alone = tensor.array not in pinned and arrays.count(tensor.array) == 1
        if alone and output.placement == in_order:
            tensor.array.lodging = len(member.inputs) + number
            lodgers.append(number)
    return lodgers


def _compute_in_place(builder: Builder, member: Member, results: list[Tensor]) -> set[int]:
    """Without a batch, a result's memory can be its buffer. Returns those for which it now is."""
    pinned = _pinned(builder)
    placed = set()
    for number, tensor in enumerate(results):
        if isinstance(tensor, Stored) and tensor.array.is_local and tensor.array not in pinned:
            tensor.array.buffer = len(member.inputs) + number
            placed.add(number)
    return placed


def lower(
    member: Member,
    machine: ir.Machine,
    small: int,
    written_products: int,
    row_lanes: int,
    team: int,
) -> ir.Procedure:
    """Its buffers are the member's inputs, then its outputs."""
    builder = Builder(machine, team)
    kernel = Kernel(
        builder, member.batch_shape, small, written_products, row_lanes, blocks.lower_block
    )
    scope = Scope(kernel, member.body)
    for buffer, value in enumerate(member.body.parameters):
        scope.define(value, _read(scope, member, buffer))
    results = blocks.lower_block(scope)
    placed = set() if member.batch_shape else _compute_in_place(builder, member, results)
    lodgers = _lodge(builder, member, results) if machine.can_lodge else []
    for number, tensor in enumerate(results):
        if number not in placed and number not in lodgers:
            _write(builder, member, number, tensor)
    for number in lodgers:  # Last, since this overwrites what the others may have been read from.
        _write(builder, member, number, results[number].copy())
    return ir.Procedure("kernel", [], builder.open[0])
