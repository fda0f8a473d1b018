"""Emitting the custom call for a kernel, so that a sharded batch stays sharded."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir
from jax.interpreters.mlir import ir

from jaxkernels._src.core import jax_compat
from jaxkernels._src.core.problem import Dim, Problem, is_one, is_static
from jaxkernels._src.core.signature import Field, Signature


def _extents_to_pass(
    field: Field, extents: Sequence[Dim], batch_shape: Sequence[Dim], partitions: int
) -> tuple[Dim, ...]:
    """The batch shape that an operand with the given extents must have at the call."""
    owned = [
        not is_one(e) for e, full in zip(extents, batch_shape, strict=True) if not is_one(full)
    ]
    owned_runs = sum(is_owned for is_owned, _ in itertools.groupby(owned))
    if not field.shared or owned_runs > 1:
        return tuple(batch_shape)
    # The partitioner splits every operand as it does the results, so each device needs a copy.
    return tuple(
        min(full, partitions) if is_one(extent) and is_static(full) else extent
        for extent, full in zip(extents, batch_shape, strict=True)
    )


def _broadcast(ctx: Any, value: Any, aval: Any, shape: tuple[Dim, ...]) -> tuple[Any, Any]:
    if shape == aval.shape:
        return value, aval
    result = aval.update(shape=shape)
    rule = mlir.lower_fun(
        lambda x: jax.lax.broadcast_in_dim(x, shape, tuple(range(len(shape)))),
        multiple_results=False,
    )
    return rule(ctx.replace(primitive=None, avals_in=[aval], avals_out=[result]), value)[0], result


def _sharding_rule(
    batch_shape: Sequence[int], operands: Sequence[Any], results: Sequence[Any]
) -> Any:
    """Shardy's rule: each batch axis is one factor, and every other axis a factor of its own."""
    sizes = list(batch_shape)

    def name(factor: int) -> str:
        return chr(ord("i") + factor) if factor < 18 else f"z_{factor - 17}"

    def factor(axis: int, extent: int) -> str:
        if axis < len(batch_shape) and extent == batch_shape[axis]:
            return name(axis)
        sizes.append(extent)
        return name(len(sizes) - 1)

    def mappings(avals: Sequence[Any]) -> str:
        return ", ".join(
            f"[{', '.join(itertools.starmap(factor, enumerate(a.shape)))}]" for a in avals
        )

    rule = f"({mappings(operands)})->({mappings(results)})"
    factors = ", ".join(f"{name(i)}={size}" for i, size in enumerate(sizes))
    return ir.Attribute.parse(f"#sdy.op_sharding_rule<{rule} {{{factors}}}, custom>")


def _attribute(value: np.generic) -> Any:
    """Python's scalars lower to the widest types; only the others need NumPy's."""
    return value.item() if isinstance(value, np.bool_ | np.int64 | np.float64 | np.str_) else value


def emit(
    ctx: Any,
    target: str,
    signature: Signature,
    problem: Problem,
    operands: Sequence[Any],
    workspace_bytes: int,
    attributes: Mapping[str, Any] | None = None,
    aliases: Mapping[int, int] | None = None,
) -> Sequence[Any]:
    """The attributes are by default the signature's. `aliases` maps operands to results."""
    batch_shape = problem.batch_shape
    static = is_static(*batch_shape, *problem.sizes.values())
    partitions = jax_compat.partition_count(ctx) if static else 1

    values, avals_in = [], []
    for field, value, aval in zip(signature.operands, operands, ctx.avals_in, strict=True):
        extents = _extents_to_pass(field, field.batch_shape(aval), batch_shape, partitions)
        value, aval = _broadcast(ctx, value, aval, (*extents, *field.core_shape(aval)))
        values.append(value)
        avals_in.append(aval)

    avals_out = list(ctx.avals_out)
    if workspace_bytes:
        # Batch axes of extent 1 leave every device the whole of it.
        avals_out.append(
            jax.core.ShapedArray((1,) * len(batch_shape) + (workspace_bytes,), np.uint8)
        )

    extra = None
    # A module exported for one device may later run on several, and has no copies for them.
    shares = any(aval.shape[: len(batch_shape)] != batch_shape for aval in avals_in)
    if static and batch_shape and not (shares and partitions == 1 and jax_compat.is_exporting(ctx)):
        extra = {
            "mhlo.frontend_attributes": mlir.ir_attribute(
                {"num_batch_dims": str(len(batch_shape))}
            ),
            "sdy.sharding_rule": _sharding_rule(batch_shape, avals_in, avals_out),
        }
    if attributes is None:
        attributes = {
            name: _attribute(kind(problem.params[name]))
            for name, kind in signature.attributes.items()
        }
    rule = jax.ffi.ffi_lowering(
        target, extra_attributes=extra, operand_output_aliases=dict(aliases) if aliases else None
    )
    results = rule(ctx.replace(avals_in=avals_in, avals_out=avals_out), *values, **attributes)
    return results[: len(ctx.avals_out)]
