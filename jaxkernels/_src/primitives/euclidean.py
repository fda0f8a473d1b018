"""The Euclidean norm along some axes, which overflows or underflows only if the result does.

It is a primitive so that the method can be chosen while lowering, for the whole batch.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.interpreters import ad, batching, mlir
from jax.sharding import PartitionSpec

from jaxkernels._src.core import jax_compat
from jaxkernels._src.core.problem import is_static
from jaxkernels._src.core.scaling import magnitude, over_huge, power_of_two_below, times
from jaxkernels._src.routing import host

Axes = tuple[int, ...]


def euclidean_norm(x: Array, axes: Axes) -> Array:
    """`axes` are distinct and not negative."""
    return _norm_p.bind(x, axes=axes)


def _parts(x: Array) -> list[Array]:
    return [x.real, x.imag] if jnp.iscomplexobj(x) else [x]


def _sum_of_squares(x: Array, axes: Axes) -> Array:
    return (x * x.conj()).real.sum(axes)


def _in_two_passes(x: Array, *, axes: Axes) -> Array:
    scale = magnitude(x, axes)
    return jnp.sqrt(_sum_of_squares(times(x, 1 / scale), axes)) * scale.squeeze(axes)


def _term_by_term(x: Array, *, axes: Axes) -> Array:
    """XLA makes one vectorised loop of this, whereas it reduces each short row on its own."""
    terms = []
    for position in np.ndindex(*(x.shape[axis] for axis in axes)):
        entry = x
        for axis, index in zip(axes, position, strict=True):
            entry = lax.slice_in_dim(entry, index, index + 1, axis=axis)
        terms += _parts(entry.squeeze(axes))
    # An infinity or a NaN among the terms survives any scale.
    scale = power_of_two_below(functools.reduce(jnp.add, map(jnp.abs, terms)))
    scaled = [term * (1 / scale) for term in terms]
    return jnp.sqrt(functools.reduce(jnp.add, (term * term for term in scaled))) * scale


def _unscaled_where_safe(x: Array, *, axes: Axes) -> Array:
    """One pass, unless some member's squares leave the range. No other member's result changes."""
    limits = jnp.finfo(x.dtype)
    total = _sum_of_squares(x, axes)
    # Each square that underflows loses less than `tiny`.
    least = 2 * math.prod(x.shape[axis] for axis in axes) * float(limits.tiny / limits.eps)
    suspect = (total < least) | jnp.isinf(total)

    def unscaled() -> Array:
        return jnp.sqrt(total)

    def rescaled() -> Array:
        return jnp.where(suspect, _in_two_passes(x, axes=axes), unscaled())

    def look_again() -> Array:
        # Most suspects are merely zero, as padding is.
        largest = functools.reduce(jnp.maximum, map(jnp.abs, _parts(x))).max(axes)
        return lax.cond((suspect & (largest > 0)).any(), rescaled, unscaled)

    return lax.cond(suspect.any(), look_again, unscaled)


def _lower_on_cpu(ctx: Any, x: Any, *, axes: Axes) -> Sequence[Any]:
    (aval,), method = ctx.avals_in, _in_two_passes
    # Between devices, slicing an axis or asking the whole batch would cost a collective.
    alone = jax_compat.partition_count(ctx) == 1 and not jax_compat.is_exporting(ctx)
    if alone and is_static(*aval.shape) and aval.size:
        if math.prod(aval.shape[axis] for axis in axes) <= host.MOST_UNROLLED_TERMS:
            method = _term_by_term
        elif aval.size >= host.FEWEST_ENTRIES_TO_BRANCH:
            method = _unscaled_where_safe
    return mlir.lower_fun(method, multiple_results=False)(ctx, x, axes=axes)


def _abstract_eval(x: Any, *, axes: Axes) -> Any:
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    spec = PartitionSpec(*(x.sharding.spec.partitions[axis] for axis in kept))
    return x.update(
        shape=tuple(x.shape[axis] for axis in kept),
        dtype=jnp.finfo(x.dtype).dtype,
        weak_type=False,
        sharding=x.sharding.update(spec=spec),
    )


def _jvp(dx: Array, norm: Array, x: Array, *, axes: Axes) -> Array:
    return (over_huge(x.conj(), lax.expand_dims(norm, axes)) * dx).real.sum(axes)


def _batch(operands: Any, mapped: Any, *, axes: Axes) -> tuple[Array, int]:
    (x,), (batch,) = operands, mapped
    norm = euclidean_norm(x, tuple(axis + (axis >= batch) for axis in axes))
    return norm, batch - sum(axis < batch for axis in axes)


_norm_p = jax_compat.Primitive("jaxkernels_euclidean_norm")
_norm_p.def_impl(functools.partial(jax_compat.apply_eagerly, _norm_p))
_norm_p.def_abstract_eval(_abstract_eval)
ad.defjvp2(_norm_p, _jvp)
batching.primitive_batchers[_norm_p] = _batch
mlir.register_lowering(_norm_p, mlir.lower_fun(_in_two_passes, multiple_results=False))
mlir.register_lowering(_norm_p, _lower_on_cpu, "cpu")
jax_compat.check_for_nans(_norm_p)
