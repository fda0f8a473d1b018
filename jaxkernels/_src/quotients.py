"""Dividing tangents by gaps and pivots that may be zero.

Where a result has no derivative, its tangent is infinite. That must not spoil the gradient of a
function that ignores the result, so here zero divided by zero is zero, in both modes.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.matrices import diagonal_offsets, keep

# Values that differ by at most this many roundings are tied: their computed gap is only noise.
_TIE_ROUNDINGS = 8


def _quotient(x: Array, divisor: Array) -> Array:
    if jnp.iscomplexobj(x):  # Complex division would square the divisor.
        return lax.complex(_quotient(x.real, divisor), _quotient(x.imag, divisor))
    return keep(x != 0, x / divisor)


def divide(x: Array, divisor: Array) -> Array:
    """x / divisor, but zero wherever x is. `divisor` is real, and broadcasts to the shape of x."""
    # Posed as a solve, it counts as linear in x although it tests x, and is its own transpose.
    return lax.custom_linear_solve(
        lambda y: y * divisor.astype(y.dtype),
        x,
        solve=lambda _, y: _quotient(y, divisor),
        symmetric=True,
    )


def infinite_unless(defined: Array, tangent: Array) -> Array:
    return divide(tangent, defined.astype(tangent.real.dtype))


def divide_off_diagonal(x: Array, divisor: Array) -> Array:
    """Like `divide`, with zeros on the diagonal."""
    off_diagonal = diagonal_offsets(x) != 0
    return divide(keep(off_diagonal, x), jnp.where(off_diagonal, divisor, 1))


def gaps(values: Array) -> Array:
    """values[j] - values[i] at [i, j], and exactly zero for a tie."""
    row, column = values[..., None, :], values[..., :, None]
    noise = _TIE_ROUNDINGS * float(jnp.finfo(values.dtype).eps) * jnp.abs(row)
    return keep(~(jnp.abs(row - column) <= jnp.maximum(noise, noise.mT)), row - column)
