"""Compiles a member's program, and writes the StableHLO that calls it."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import Any

import numpy as np
from jax.interpreters import mlir
from jax.interpreters.mlir import ir as mlir_ir
from jaxlib.mlir.dialects import stablehlo

from jaxkernels._src.fusion.batch import census
from jaxkernels._src.fusion.batch.member import Member
from jaxkernels._src.fusion.cpu import cache, encoding, llvm, program
from jaxkernels._src.fusion.cpu.isas import Isa
from jaxkernels._src.fusion.cpu.linking import Image
from jaxkernels._src.fusion.graph import printing as graph_printing
from jaxkernels._src.fusion.graph import writing
from jaxkernels._src.fusion.graph.nodes import Value
from jaxkernels._src.fusion.lanes import checking, ir, memory, printing, schedule
from jaxkernels._src.fusion.lowering import kernel
from jaxkernels._src.routing import fusion as routing


@dataclasses.dataclass(frozen=True)
class Generated:
    """A kernel as text, and what its call needs."""

    member: Member
    program: program.Program
    results: list[Value]  # Of the custom call: the outputs, then any flag and any states.
    text: str
    procedures: list[ir.Procedure]


def generate(member: Member, counts: routing.Census, isa: Isa, check: bool) -> Generated:
    row_lanes = census.row_lanes(member, isa.machine.vector_bytes)
    lowered = kernel.lower(member, isa.machine, *census.expansion(member), row_lanes)
    procedures = schedule.schedule(lowered)
    if check:
        checking.check(procedures)
    width, groups = counts.width, -(-member.count // counts.width)
    places = memory.allocate(procedures[0], width, lodging=True)
    text, steps = llvm.render(procedures, width * row_lanes, member.count, places, isa.has_gathers)

    summing = any(output.partial for output in member.outputs) and not places.state_bytes
    chunks = routing.most_chunks(groups) if summing else groups
    results = [
        Value((chunks,) * output.partial + output.value.shape, output.value.dtype)
        for output in member.outputs
    ]

    def extra(needed: bool, shape: tuple[int, ...], dtype: Any) -> int | None:
        if needed:
            results.append(Value(shape, np.dtype(dtype)))
        return len(member.inputs) + len(results) - 1 if needed else None

    gave_up = extra(any(isinstance(x, ir.GiveUp) for x in procedures[0].body.walk()), (), bool)
    states = extra(bool(places.state_bytes), (program.states_bytes(groups, places),), np.uint8)
    buffers = [*(each.value for each in member.inputs), *results]
    described = program.Program(
        isa.name,
        width,
        member.batch_shape,
        chunks,
        routing.group_nanoseconds(counts) / max(counts.votes, 1),
        tuple(value.size * value.dtype.itemsize for value in buffers),
        gave_up,
        states,
        places,
        tuple(steps),
    )
    return Generated(member, described, results, text, procedures)


def _dump(generated: Generated, isa: Isa, stem: Path) -> None:
    from jaxkernels._src.fusion.cpu import compiler

    stem.parent.mkdir(parents=True, exist_ok=True)
    stem.with_suffix(".graph").write_text(graph_printing.graph(generated.member.body))
    stem.with_suffix(".lanes").write_text(printing.procedures(generated.procedures))
    stem.with_suffix(".ll").write_text(generated.text)
    stem.with_suffix(".s").write_text(compiler.assembly(generated.text, isa))


def _machine_code(generated: Generated, isa: Isa) -> Image:
    key = cache.key_of(isa.triple, isa.cpu, isa.features, generated.text)
    if folder := os.environ.get("JAXKERNELS_FUSION_DUMP"):
        _dump(generated, isa, Path(folder).expanduser() / key[:12])
    image = cache.fetch(key)
    if image is None:
        from jaxkernels._src.fusion.cpu import compiler  # It takes a while to import LLVM.

        image = compiler.machine_code(generated.text, isa)
        cache.keep(key, image)
    return image


def _sum_rows(rows: Any, total: Value) -> Any:
    scalar = writing.tensor_type(Value((), total.dtype))
    zero = mlir.ir_constant(np.zeros((), total.dtype))
    dims = mlir_ir.DenseI64ArrayAttr.get([0])
    op = stablehlo.ReduceOp([writing.tensor_type(total)], [rows], [zero], dims)
    block = op.regions[0].blocks.append(scalar, scalar)
    with mlir_ir.InsertionPoint(block):
        stablehlo.ReturnOp([stablehlo.AddOp(*block.arguments).result])
    return op.results[0]


def _row_major(types: list[Any]) -> Any:
    layouts = [np.arange(kind.rank)[::-1].copy() for kind in types]
    index = mlir_ir.IndexType.get()
    return mlir_ir.ArrayAttr.get([mlir_ir.DenseIntElementsAttr.get(x, type=index) for x in layouts])


def custom_call(target: str, config: dict[str, Any], operands: list[Any], types: list[Any]) -> Any:
    attributes = {
        "call_target_name": mlir_ir.StringAttr.get(target),
        "api_version": mlir.ir_attribute(np.int32(4)),
        "backend_config": mlir.ir_attribute(config),
        "operand_layouts": _row_major([operand.type for operand in operands]),
        "result_layouts": _row_major(types),
    }
    return mlir_ir.Operation.create("stablehlo.custom_call", types, operands, attributes)


def _emit(generated: Generated, image: Image, operands: list[Any]) -> list[Any]:
    member, config = generated.member, encoding.attributes(generated.program, *image)
    types = [writing.tensor_type(value) for value in generated.results]
    call = custom_call(encoding.TARGET, config, operands, types)
    for_people = {"scratch_bytes": str(generated.program.memory.scratch_bytes)}
    call.attributes["mhlo.frontend_attributes"] = mlir.ir_attribute(for_people)
    results = [
        _sum_rows(result, output.value) if output.partial else result
        for result, output in zip(call.results, member.outputs, strict=False)
    ]
    if generated.program.gave_up is not None:
        index = writing.tensor_type(Value((), ir.INT32))
        results.append(stablehlo.ConvertOp(index, call.results[len(results)]).result)
    return results


def emitter(generated: Generated, isa: Isa) -> writing.Emit:
    """It gives the member's outputs. If the kernel can give up, an int32 follows: 1 if it did."""
    return functools.partial(_emit, generated, _machine_code(generated, isa))
