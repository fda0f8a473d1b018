"""Lowering a program, and reading from its module what became of each linear-algebra call.

JAX's real rules run, each between two marks. A call is ours if a target of ours lies between them.
"""

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
from jax.interpreters import mlir
from jax.interpreters.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from jaxkernels._src import overrides
from jaxkernels._src.core import jax_compat, modules, registry
from jaxkernels._src.core.jax_compat import Primitive, Rule
from jaxkernels._src.factory.kernel import KERNELS

_BEGIN, _END, _UNLOWERABLE = "explain.begin", "explain.end", "explain.unlowerable"
_STOCK_TARGET = re.compile(r"(?:lapack|blas|cusolver|cublas)_(\w+?)(?:_ffi)?")


class Found(NamedTuple):
    operation: str
    shapes: tuple[tuple[int, ...], ...]
    dtype: str
    kernel: str | None
    reason: str | None
    helpers: tuple[str, ...] = ()  # Our targets within a call that stock JAX serves.


def lower(traced: Any) -> tuple[ir.Module, list[Found], tuple[str, ...]]:
    """A new module for `jax.jit(fn).trace(...)`, free of marks; its calls in program order; and
    its platforms."""
    notes: list[Found] = []  # A mark holds an index into these.
    names = {name.removesuffix("_p") for name in dir(jax.lax.linalg) if name.endswith("_p")}
    primitives = set()
    for name in names | {"geqp3"} | overrides.operations():
        with contextlib.suppress(jax_compat.InternalsMovedError):
            primitives.add(jax_compat.stock_primitive(name))

    def watch(primitive: Primitive, platform: str, rule: Rule | None) -> Rule:
        return functools.partial(_lower_between_marks, notes, primitive, platform, rule)

    lowered = jax_compat.lower_watching(traced, primitives | set(KERNELS), watch)
    module = lowered.compiler_ir("stablehlo")
    with module.context:
        calls = _custom_calls(modules.main_function(module), ir.SymbolTable(module.operation))
        found = list(_read(calls, notes))
        for target, op in modules.custom_calls(module):
            if target in (_BEGIN, _END):
                op.erase()
    return module, found, jax_compat.platforms_of(lowered)


def _note(primitive: Primitive, platform: str, ctx: Any, params: Mapping[str, Any]) -> Found:
    """The call, with the reason that its rule has for leaving it to stock."""
    name, avals = primitive.name, ctx.avals_in
    if kernel := KERNELS.get(primitive):
        name, avals = name.removeprefix("jaxkernels_"), avals[kernel.shown_operands]
        reason = kernel.why_stock_in(ctx, platform, params)
    else:
        _, reason = overrides.decide(name, platform, ctx, params)
    return Found(name, tuple(aval.shape for aval in avals), avals[0].dtype.name, None, reason)


def _mark(target: str, index: int, types: Sequence[Any] = ()) -> Any:
    return stablehlo.CustomCallOp(
        list(types), [], target, backend_config=ir.StringAttr.get(str(index))
    ).results


def _lower_between_marks(
    notes: list[Found],
    primitive: Primitive,
    platform: str,
    rule: Rule | None,
    ctx: Any,
    /,
    *args: Any,
    **params: Any,
) -> Any:
    index = len(notes)
    notes.append(_note(primitive, platform, ctx, params))
    _mark(_BEGIN, index)
    try:
        if rule is None:
            raise NotImplementedError(f"JAX has no lowering of {primitive} for {platform}")
        results = rule(ctx, *args, **params)
    except NotImplementedError:
        # Someone whose program cannot be compiled has most need of the reason.
        if not notes[index].reason:
            raise
        results = _mark(_UNLOWERABLE, index, [_tensor_type(aval) for aval in ctx.avals_out])
    _mark(_END, index)
    return results


def _tensor_type(aval: Any) -> Any:
    dynamic = ir.ShapedType.get_dynamic_size()
    shape = [dynamic if jax.export.is_symbolic_dim(dim) else dim for dim in aval.shape]
    return ir.RankedTensorType.get(shape, mlir.dtype_to_ir_type(aval.dtype))


def _custom_calls(holder: Any, symbols: Any) -> Iterator[tuple[str, Any]]:
    """Each with its target, in program order. A function is entered as often as it is called."""
    for region in holder.regions:
        for block in region:
            for view in block:
                op = view.operation
                if op.name == "stablehlo.custom_call":
                    yield op.attributes["call_target_name"].value, op
                elif op.name == "func.call":
                    yield from _custom_calls(symbols[op.attributes["callee"].value], symbols)
                elif op.name == "stablehlo.composite":
                    yield from _custom_calls(symbols[op.attributes["decomposition"].value], symbols)
                else:
                    yield from _custom_calls(op, symbols)


def _read(calls: Iterator[tuple[str, Any]], notes: Sequence[Found]) -> Iterator[Found]:
    ours = {registry.CUBIN_LAUNCHER, *(target.name for target in registry.targets())}
    for target, op in calls:
        if target == _BEGIN:
            yield _read_between_marks(op, calls, notes, ours)
        elif target in ours:  # No rule made it here: it came in a saved module.
            yield _from_operation(op, target.removeprefix("jaxkernels_"), target, None)
        elif match := _STOCK_TARGET.fullmatch(target):
            yield _from_operation(
                op, match[1], None, "it was lowered elsewhere; see export.upgrade"
            )


def _read_between_marks(
    begin: Any, calls: Iterator[tuple[str, Any]], notes: Sequence[Found], ours: set[str]
) -> Found:
    index = begin.attributes["backend_config"].value
    note = notes[int(index)]
    targets, reasons = {}, [note.reason]
    for target, op in calls:
        if target in ours:
            targets[target] = None
        elif target == _BEGIN:
            reasons.append(notes[int(op.attributes["backend_config"].value)].reason)
        elif target == _END and op.attributes["backend_config"].value == index:
            break
    if targets and not note.reason:
        return note._replace(kernel=next(iter(targets)))
    reason = next(filter(None, reasons), "another library has replaced its lowering")
    return note._replace(reason=reason, helpers=tuple(targets))


def _from_operation(op: Any, name: str, kernel: str | None, reason: str | None) -> Found:
    """A symbolic size shows as -1."""
    types = [ir.RankedTensorType(operand.type) for operand in op.operands]
    shapes = tuple(tuple(max(size, -1) for size in kind.shape) for kind in types)
    scalar = ir.RankedTensorType.get([], types[0].element_type, loc=op.location)
    return Found(name, shapes, modules.array_spec(scalar).dtype.name, kernel, reason)
