"""Tangents for results that have no derivative at some points.

There the tangent is infinite, not a plausible number. That must not spoil the gradient of a
function that ignores the result, so the infinity is a factor in a product where 0 * inf is 0.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxkernels._src.core import jax_compat
from jaxkernels._src.core.matrices import diagonal_offsets, indices, keep, zero_or
from jaxkernels._src.core.scaling import times

# Values that differ by at most this many roundings are tied: their computed gap is only noise.
_TIE_ROUNDINGS = 8


def gaps(values: Array, filler: Array) -> tuple[Array, Array]:
    """values[j] - values[i] at [i, j], and which values are tied with no other.

    `filler` takes the place of a tie's gap, and of the diagonal.
    """
    row, column = values[..., None, :], values[..., :, None]
    noise = _TIE_ROUNDINGS * float(jnp.finfo(values.dtype).eps) * jnp.abs(row)
    tied = jnp.abs(row - column) <= jnp.maximum(noise, noise.mT)
    return jnp.where(tied, filler, row - column), ~(tied & (diagonal_offsets(tied) != 0)).any(-2)


def infinite_unless(defined: Array, tangent: Array) -> Array:
    """`tangent` times infinity where `defined` is false. Zeros stay zeros, in both modes."""

    def blow_up(_: Any, x: Array) -> Array:
        return times(x, 1 + zero_or(defined | (x == 0), jnp.inf, x.dtype))

    # Posed as a solve, it counts as linear although it tests its operand, and is its own transpose.
    return lax.custom_linear_solve(lambda x: keep(defined, x), tangent, blow_up, symmetric=True)


def frozen_unless(smooth: Array, x: Array) -> Array:
    """`x` with no derivative where `smooth` is false, which keeps infinities out of a formula."""
    return jnp.where(smooth, x, lax.stop_gradient(x))


def first_order_unless(smooth: Array, tangent: Array, a: Array) -> Array:
    """`tangent`, found at the matrices `a`, made to have no derivative where `smooth` is false."""
    # Uneven weights make the sum move with every change to `a` but a contrived one.
    rows, columns = (indices(a, axis).astype(a.real.dtype) for axis in (-2, -1))
    probe = ((a.real + 0.37 * a.imag) / (1 + rows * 2**0.5 + columns * 3**0.5)).sum(
        (-2, -1), keepdims=True
    )
    return _first_order(tangent, smooth, probe)


def _first_order(*operands: Array) -> Array:
    return _first_order_p.bind(*jax_compat.match_manual_axes(*jnp.broadcast_arrays(*operands)))


def _first_order_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    x, smooth, _ = primals
    dx, dprobe = ad.instantiate_zeros(tangents[0]), tangents[2]
    if not isinstance(dprobe, ad.Zero):
        dx += keep(~smooth & (x != 0), dprobe).astype(x.dtype)
    return _first_order(*primals), infinite_unless(smooth, dx)


def _first_order_transpose(cotangent: Any, _: Any, smooth: Array, probe: Array) -> list[Any]:
    zero = isinstance(cotangent, ad.Zero)
    return [None if zero else _first_order(cotangent, smooth, probe), None, None]


def _first_order_batch(operands: Any, axes: Any) -> tuple[Array, int]:
    pairs = zip(operands, axes, strict=True)
    return _first_order(*(x[None] if i is None else jnp.moveaxis(x, i, 0) for x, i in pairs)), 0


# The identity on its first operand. Only a primitive can have both a transpose and a JVP rule.
_first_order_p = Primitive("first_order_only")
_first_order_p.def_impl(lambda x, *_: x)
_first_order_p.def_abstract_eval(lambda x, *_: x)
mlir.register_lowering(_first_order_p, lambda _, x, *__: [x])
ad.primitive_jvps[_first_order_p] = _first_order_jvp
ad.primitive_transposes[_first_order_p] = _first_order_transpose
batching.primitive_batchers[_first_order_p] = _first_order_batch
