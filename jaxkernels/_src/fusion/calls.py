"""What the back ends have in common: their interface, and the StableHLO that calls a kernel."""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from jax.interpreters import mlir
from jax.interpreters.mlir import ir as mlir_ir
from jaxlib.mlir.dialects import stablehlo

from jaxkernels._src.fusion import cache
from jaxkernels._src.fusion.batch.member import Member
from jaxkernels._src.fusion.graph import printing as graph_printing
from jaxkernels._src.fusion.graph import writing
from jaxkernels._src.fusion.graph.nodes import Node, Value
from jaxkernels._src.fusion.lanes import ir, printing
from jaxkernels._src.routing.cost_model import CostModel
from jaxkernels._src.routing.fusion import Census


@dataclasses.dataclass(frozen=True)
class Kernel:
    member: Member
    procedures: list[ir.Procedure]  # Scheduled: the kernel, then its functions.

    @functools.cached_property
    def gives_up(self) -> bool:
        return any(isinstance(item, ir.GiveUp) for item in self.procedures[0].body.walk())

    def results(self, rows: int) -> list[Value]:
        """The outputs, where a sum over the batch has `rows` partial sums; then any flag."""
        outputs = [
            Value((rows,) * output.partial + output.value.shape, output.value.dtype)
            for output in self.member.outputs
        ]
        return outputs + [Value((), ir.BOOL)] * self.gives_up

    def buffer_bytes(self, results: Sequence[Value]) -> tuple[int, ...]:
        buffers = [*(each.value for each in self.member.inputs), *results]
        return tuple(value.size * value.dtype.itemsize for value in buffers)


@dataclasses.dataclass(frozen=True)
class Call:
    """Of a target that carries a kernel's code."""

    kernel: Kernel
    target: str
    config: Callable[[], Mapping[str, Any]]  # It may wait for a compiler.
    results: list[Value]  # The kernel's, and then any memory that it needs.
    notes: Mapping[str, str] = dataclasses.field(default_factory=dict)  # For people.

    def emit(self, operands: list[Any]) -> list[Any]:
        """The member's outputs. If the kernel can give up, an int32 follows: 1 if it did."""
        types = [writing.tensor_type(value) for value in self.results]
        call = custom_call(self.target, self.config(), operands, types)
        if self.notes:
            call.attributes["mhlo.frontend_attributes"] = mlir.ir_attribute(dict(self.notes))
        results = [
            _sum_rows(result, output.value) if output.partial else result
            for result, output in zip(call.results, self.kernel.member.outputs, strict=False)
        ]
        if self.kernel.gives_up:
            index = writing.tensor_type(Value((), ir.INT32))
            results.append(stablehlo.ConvertOp(index, call.results[len(results)]).result)
        return results


class Backend(Protocol):
    """All that the planner knows of a platform."""

    @property
    def machine(self) -> ir.Machine: ...

    @property
    def costs(self) -> CostModel: ...

    def census(self, member: Member) -> Census:
        """The member's work, with the number of members that run together, and their teams."""

    def why_not_node(self, node: Node) -> str | None:
        """Why it cannot run an operation that the lane IR can hold."""

    def why_not_member(self, member: Member) -> str | None:
        """Which of its limits a region exceeds."""

    def compile(self, kernel: Kernel, counts: Census) -> Call: ...


def dump(kernel: Kernel, text: str, stages: Callable[[], Mapping[str, str]]) -> None:
    """If asked to, writes out a kernel and the back end's `stages`, which are named by suffix."""
    if folder := os.environ.get("JAXKERNELS_FUSION_DUMP"):
        stem = Path(folder).expanduser() / cache.key_of(text)[:12]
        stem.parent.mkdir(parents=True, exist_ok=True)
        stem.with_suffix(".graph").write_text(graph_printing.graph(kernel.member.body))
        stem.with_suffix(".lanes").write_text(printing.procedures(kernel.procedures))
        for suffix, contents in stages().items():
            stem.with_suffix(suffix).write_text(contents)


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


def custom_call(
    target: str, config: Mapping[str, Any], operands: list[Any], types: list[Any]
) -> Any:
    attributes = {
        "call_target_name": mlir_ir.StringAttr.get(target),
        "api_version": mlir.ir_attribute(np.int32(4)),
        "backend_config": mlir.ir_attribute(dict(config)),
        "operand_layouts": _row_major([operand.type for operand in operands]),
        "result_layouts": _row_major(types),
    }
    return mlir_ir.Operation.create("stablehlo.custom_call", types, operands, attributes)
