"""Square roots, logarithms, and Sylvester and Stein equations of complex upper-triangular matrices.

These have no derivative rules: a Schur form has none, so rules belong to the whole function.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxkernels._src.core.matrices import (
    all_finite,
    diagonal,
    diagonal_offsets,
    identity_like,
    indices,
    keep,
    nan_unless,
    triu,
)
from jaxkernels._src.core.scaling import magnitude, over, times
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.product import matmul

# Without a kernel, every member pays for this many roots. One that needs more is filled with NaN.
_STOCK_ROOTS = 32
_PADE_RADIUS, _PADE_DEGREE = 0.25, 8


def _from_above(z: Array) -> Array:
    """Puts the negative real axis on the upper side of the branch cut."""
    return lax.complex(z.real, keep(z.imag != 0, z.imag))


def _root(t: Array, noise: Array) -> Array:
    offsets = diagonal_offsets(t)
    roots = jnp.sqrt(_from_above(diagonal(t)))
    sums = roots[..., :, None] + roots[..., None, :]

    def superdiagonal(distance: Array, r: Array) -> Array:
        # Row i of the rolled transpose is column i + distance of r.
        rest = t - (r * jnp.roll(r.mT, -distance, -2)).sum(-1, keepdims=True)
        entry = rest / sums
        spurious = (jnp.abs(rest) <= noise) & ~(jnp.abs(entry) ** 2 <= noise)
        return jnp.where(offsets == distance, keep(~spurious, entry), r)

    start = keep(offsets == 0, roots[..., None])
    return lax.fori_loop(jnp.int32(1), jnp.int32(t.shape[-1]), superdiagonal, start)


def _stock_trsqrt(t: Array) -> list[Array]:
    t = triu(t)
    largest = jnp.abs(t).max((-2, -1), keepdims=True, initial=0)
    r = _root(t, largest * float(jnp.finfo(t.dtype).eps) * t.shape[-1])
    return [nan_unless(all_finite(t) & all_finite(r), r)]


def _stock_trlog(t: Array) -> list[Array]:
    t, identity = triu(t), identity_like(t)
    unit = magnitude(diagonal(t)[..., None])

    def is_far(r: Array) -> Array:
        sums = jnp.abs(r - identity).sum(-1, keepdims=True)
        return (sums > _PADE_RADIUS).any(-2, keepdims=True)

    def take_root(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        r, growth = state
        far = is_far(r)
        return jnp.where(far, _root(r, jnp.zeros_like(unit)), r), jnp.where(far, 2 * growth, growth)

    r, growth = lax.fori_loop(0, _STOCK_ROOTS, take_root, (over(t, unit), jnp.ones_like(unit)))
    e = r - identity

    def add_point(total: Array, point: Any) -> tuple[Array, None]:
        node, weight = (1 + point[0]) / 2, point[1] / 2
        solved = lax.linalg.triangular_solve(identity + times(e, node), e, left_side=True)
        return total + times(solved, weight), None

    rule = np.stack(np.polynomial.legendre.leggauss(_PADE_DEGREE), -1).astype(unit.dtype)
    x = times(lax.scan(add_point, jnp.zeros_like(e), rule)[0], growth)
    x = jnp.where(diagonal_offsets(t) == 0, jnp.log(_from_above(t)), triu(x))
    return [nan_unless(all_finite(t) & all_finite(x) & ~is_far(r)[..., 0, 0], x)]


def _stock_trsyl(a: Array, b: Array, c: Array) -> list[Array]:
    a, b = triu(a), triu(b)
    if 0 in c.shape[-2:]:
        return [c]

    def column(j: Array, x: Array) -> Array:
        b_j, c_j = (lax.dynamic_slice_in_dim(y, j, 1, -1) for y in (b, c))
        shifted = a + identity_like(a) * lax.dynamic_slice_in_dim(b_j, j, 1, -2)
        x_j = lax.linalg.triangular_solve(shifted, c_j - matmul(x, b_j), left_side=True)
        return jnp.where(indices(x, -1) == j, x_j, x)

    x = lax.fori_loop(jnp.int32(0), jnp.int32(c.shape[-1]), column, jnp.zeros_like(c))
    return [nan_unless(all_finite(a) & all_finite(b) & all_finite(x), x)]


def _stock_trstein(a: Array, b: Array, c: Array) -> list[Array]:
    a, b = triu(a), triu(b)
    if 0 in c.shape[-2:]:
        return [c]

    def column(j: Array, x: Array) -> Array:
        b_j, c_j = (lax.dynamic_slice_in_dim(y, j, 1, -1) for y in (b, c))
        shifted = identity_like(a) - a * lax.dynamic_slice_in_dim(b_j, j, 1, -2)
        x_j = lax.linalg.triangular_solve(shifted, c_j + matmul(a, matmul(x, b_j)), left_side=True)
        return jnp.where(indices(x, -1) == j, x_j, x)

    x = lax.fori_loop(jnp.int32(0), jnp.int32(c.shape[-1]), column, jnp.zeros_like(c))
    return [nan_unless(all_finite(a) & all_finite(b) & all_finite(x), x)]


TRSQRT = Kernel("jaxkernels_trsqrt", fallback=_stock_trsqrt)
TRLOG = Kernel("jaxkernels_trlog", fallback=_stock_trlog)
TRSYL = Kernel("jaxkernels_trsyl", fallback=_stock_trsyl)
TRSTEIN = Kernel("jaxkernels_trstein", fallback=_stock_trstein)
