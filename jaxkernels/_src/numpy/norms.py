"""Norms and condition numbers. Sums of powers are scaled, so only a true overflow gives inf."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from numpy.lib.array_utils import normalize_axis_tuple

from jaxkernels._src.core import scaling
from jaxkernels._src.core.arguments import as_array, check_matrix, check_square, promote
from jaxkernels._src.core.matrices import zero_or
from jaxkernels._src.numpy.decompositions import svdvals
from jaxkernels._src.numpy.factorizations import inv
from jaxkernels._src.primitives.condition import GECON
from jaxkernels._src.primitives.euclidean import euclidean_norm
from jaxkernels._src.primitives.lu import GETRF

Axes = int | tuple[int, ...] | None
Order = int | str | float | None


def _euclidean(x: Array, axis: Axes, keepdims: bool) -> Array:
    axes = normalize_axis_tuple(tuple(range(x.ndim)) if axis is None else axis, x.ndim)
    result = euclidean_norm(x, tuple(sorted(axes)))
    return lax.expand_dims(result, axes) if keepdims else result


def _of_vectors(x: Array, order: Order, axis: Axes, keepdims: bool) -> Array:
    if order in (None, 2):
        return _euclidean(x, axis, keepdims)
    stock: Any = functools.partial(jnp.linalg.vector_norm, axis=axis, keepdims=keepdims, ord=order)
    # Powers between -1 and 1 stay in range, and scaling would flush terms that count.
    if order is None or isinstance(order, str) or -1 < order <= 1 or math.isinf(order):
        return stock(x)
    sizes = jnp.abs(lax.stop_gradient(x))
    limits = jnp.finfo(sizes.dtype)
    if order > 0:
        scale = sizes.max(axis, keepdims=True, initial=0)
    else:
        scale = sizes.min(axis, keepdims=True, initial=limits.max)
    scale = jnp.clip(scale, limits.tiny, limits.max)
    result = stock(scaling.over_huge(x, scale))
    return result * scale.reshape(result.shape)


@functools.partial(jax.jit, static_argnames=("axis", "keepdims", "ord"))
def _vector_norm(x: ArrayLike, axis: Axes, keepdims: bool, ord: Any) -> Array:
    x = as_array("vector_norm", "x", x)
    if not jnp.issubdtype(x.dtype, jnp.inexact):
        if ord in (1, math.inf, -math.inf):  # These are whole numbers, as in JAX.
            return jnp.linalg.vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
        x = x.astype(float)
    precision, (x,) = promote("vector_norm", x=x)
    return precision.narrow(_of_vectors(x, ord, axis, keepdims))


def vector_norm(
    x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: int | str | float = 2
) -> Array:
    """The norm of `x` along `axis`, as `jax.numpy.linalg.vector_norm`."""
    return _vector_norm(x, tuple(axis) if isinstance(axis, list) else axis, keepdims, ord)


def _singular_value_norm(x: Array, order: Order, axes: tuple[int, ...], keepdims: bool) -> Array:
    s = svdvals(jnp.moveaxis(x, axes, (-2, -1)))
    result = s.sum(-1) if order == "nuc" else s.max(-1, initial=0) if order == 2 else s.min(-1)
    return jnp.expand_dims(result, axes) if keepdims else result


@functools.partial(jax.jit, static_argnames=("ord", "axis", "keepdims"))
def norm(x: ArrayLike, ord: Order = None, axis: Axes = None, keepdims: bool = False) -> Array:
    """A vector or matrix norm, as `jax.numpy.linalg.norm`."""
    precision, (x,) = promote("norm", x=x)
    rank = x.ndim if axis is None else len(axis) if isinstance(axis, tuple) else 1
    if (ord is None and axis is None) or (rank == 2 and ord in (None, "f", "fro")):
        return precision.narrow(_euclidean(x, axis, keepdims))
    if rank == 1:
        return precision.narrow(_of_vectors(x, ord, axis, keepdims))
    if rank == 2 and ord in ("nuc", 2, -2):
        axes = axis if isinstance(axis, tuple) else (0, 1)
        return precision.narrow(_singular_value_norm(x, ord, axes, keepdims))
    return precision.narrow(jnp.linalg.norm(x, ord, axis, keepdims))


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: str | int = "fro") -> Array:
    """The norm of each matrix in `x`, as `jax.numpy.linalg.matrix_norm`."""
    return norm(x, ord=ord, axis=(-2, -1), keepdims=keepdims)


@functools.partial(jax.jit, static_argnames="p")
def cond(x: ArrayLike, p: Any = None) -> Array:
    """The condition number of each matrix in norm `p`, as `jax.numpy.linalg.cond`."""
    precision, (x,) = promote("cond", x=x)
    check_matrix("cond", "x", x)
    if 0 in x.shape[-2:]:
        raise ValueError(f"cond: x must not hold empty matrices, got shape {x.shape}")
    x = scaling.times(x, 1 / scaling.magnitude(x))  # A norm could overflow where no entry does.
    if p in (None, 2, -2):
        s = svdvals(x)
        largest, smallest = s[..., 0], s[..., -1]
        ratio = smallest / largest if p == -2 else largest / smallest
    else:
        check_square("cond", "x", x)
        ratio = matrix_norm(x, ord=p) * matrix_norm(inv(x), ord=p)
    singular = jnp.isnan(ratio) & ~jnp.isnan(x).any((-2, -1))
    return precision.narrow(jnp.where(singular, zero_or(~singular, math.inf, ratio.dtype), ratio))


@functools.partial(jax.jit, static_argnames="p")
def rcond(x: ArrayLike, p: float = 1, *, lu: ArrayLike | None = None) -> Array:
    """An estimate of `1 / cond(x, p)` for each matrix, as from LAPACK's `gecon`.

    Args:
      x: square matrices.
      p: the norm, 1 or infinity.
      lu: the first result of `lu_factor(x)`. With it, the estimate takes only n^2 work.

    Returns:
      A number that is never too small, beyond rounding, and seldom over 3 times too large. It is 0
      for a singular matrix, and NaN for one that is not finite. It has no derivative.
    """
    precision, (x, *factors) = promote("rcond", x=x, **({} if lu is None else {"lu": lu}))
    check_square("rcond", "x", x)
    if p not in (1, math.inf):
        raise ValueError(f"rcond: p must be 1 or infinity, got {p!r}")
    if not factors:
        x = scaling.over(x, scaling.magnitude(x))  # The factors could overflow where x does not.
        factors = GETRF(x)[:1]
    elif factors[0].shape != x.shape:
        raise ValueError(f"rcond: lu must have the shape of x, {x.shape}, got {factors[0].shape}")
    return precision.narrow(GECON(x, *factors, by_rows=p != 1)[0])
