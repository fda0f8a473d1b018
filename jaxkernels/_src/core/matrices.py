"""Small operations on stacks of matrices. They suit strict promotion and Explicit meshes."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

STATUS_NON_FINITE = -1
STATUS_UNCONVERGED = -2


def adjoint(a: Array) -> Array:
    return a.mT.conj()


def apply_op(a: Array, transpose: bool, conjugate: bool) -> Array:
    a = a.mT if transpose else a
    return a.conj() if conjugate else a


def indices(a: Array, axis: int) -> Array:
    """0, 1, ... along one axis of `a`, with extent 1 along the others."""
    axis %= a.ndim
    return lax.broadcasted_iota(
        jnp.int32, [a.shape[i] if i == axis else 1 for i in range(a.ndim)], axis
    )


def diagonal_offsets(a: Array) -> Array:
    """Column minus row, to broadcast against `a`."""
    return indices(a, -1) - indices(a, -2)


def keep(mask: Array, a: Array) -> Array:
    """Zero where `mask` is false, even in place of NaN."""
    return jnp.where(mask, a, jnp.zeros((), a.dtype))


def tril(a: Array, k: int = 0) -> Array:
    return keep(diagonal_offsets(a) <= k, a)


def triu(a: Array, k: int = 0) -> Array:
    return keep(diagonal_offsets(a) >= k, a)


def triangle(a: Array, lower: bool, strict: bool = False) -> Array:
    return tril(a, -strict) if lower else triu(a, +strict)


def diagonal(a: Array) -> Array:
    """Of square matrices. Unlike `jnp.diagonal`, its transpose is no scatter."""
    return keep(diagonal_offsets(a) == 0, a).sum(-1)


def identity_like(a: Array) -> Array:
    """To broadcast against `a`."""
    return (diagonal_offsets(a) == 0).astype(a.dtype)


def unit_lower(a: Array) -> Array:
    return jnp.where(diagonal_offsets(a) < 0, a, identity_like(a))


def hermitian_part(a: Array) -> Array:
    # The barrier keeps XLA from adding first, which overflows near the largest float.
    half = lax.optimization_barrier(a * 0.5)
    return half + adjoint(half)


def hermitian_from(a: Array, lower: bool) -> Array:
    """The Hermitian matrix that one triangle of `a` stands for."""
    strict = triangle(a, lower, strict=True)
    return jnp.where(diagonal_offsets(a) == 0, a.real.astype(a.dtype), strict + adjoint(strict))


def hermitian_input(a: Array, lower: bool, symmetrize: bool) -> Array:
    """The matrix that a target with these attributes takes `a` for."""
    return hermitian_part(a) if symmetrize else hermitian_from(a, lower)


def all_finite(a: Array) -> Array:
    return jnp.isfinite(a).all((-2, -1))


def first_zero(pivots: Array) -> Array:
    """Counted from 1, or 0 if there is none."""
    beyond = jnp.asarray(pivots.shape[-1] + 1, jnp.int32)
    steps = jnp.where(pivots == 0, indices(pivots, -1) + 1, beyond)
    return steps.min(-1, initial=beyond) % beyond


def with_input_status(status: Array, finite: Array) -> Array:
    return jnp.where(finite, status, jnp.int32(STATUS_NON_FINITE))


def zero_or(good: Array, special: float, dtype: Any) -> Array:
    """Real zeros, but `special` where `good` is false.

    It is chosen as bits, so `debug_nans` and `debug_infs` meet no such constant while all is good.
    """
    real = jnp.finfo(dtype).dtype
    bits = np.asarray(special, real).view(f"uint{8 * real.itemsize}")
    return lax.bitcast_convert_type(jnp.where(good, np.zeros_like(bits), bits), real)


def nan_unless(good: Array, x: Array) -> Array:
    """Fills with NaN the members of `x` for which `good`, of the batch's shape, is false."""
    good = lax.expand_dims(good, range(good.ndim, x.ndim))
    nan = zero_or(good, np.nan, x.dtype)
    return jnp.where(good, x, lax.complex(nan, nan) if jnp.iscomplexobj(x) else nan)
