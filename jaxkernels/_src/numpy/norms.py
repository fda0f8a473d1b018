"""Norms and condition numbers. Sums of powers are scaled, so only a true overflow gives inf."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxkernels._src import scaling
from jaxkernels._src.arguments import check_matrix, check_square, promote
from jaxkernels._src.numpy.decompositions import svdvals
from jaxkernels._src.numpy.factorizations import inv

Axes = int | tuple[int, ...] | None
Order = int | str | float | None


def _scaled(norm: Callable[[Array], Array], x: Array, power: float, axis: Axes) -> Array:
    """`norm(x)` for a norm that sums |x|^power along `axis`."""
    sizes = jnp.abs(lax.stop_gradient(x))
    if power > 0:
        scale = sizes.max(axis, keepdims=True, initial=0)
    else:
        scale = sizes.min(axis, keepdims=True, initial=jnp.inf)
    limits = jnp.finfo(sizes.dtype)
    scale = jnp.clip(jnp.nan_to_num(scale, nan=1), limits.tiny, 1 / limits.tiny)
    if power == 2:
        scale = scaling.power_of_two_below(scale)
    result = norm(scaling.times(x, 1 / scale))
    return result * scale.reshape(result.shape)


def _sums_powers(order: Order) -> bool:
    return not isinstance(order, str) and order not in (0, 1, math.inf, -math.inf)


@functools.partial(jax.jit, static_argnames=("axis", "keepdims", "ord"))
def _vector_norm(x: ArrayLike, axis: Axes, keepdims: bool, ord: Any) -> Array:
    precision, (x,) = promote("vector_norm", x=x)
    stock = functools.partial(jnp.linalg.vector_norm, axis=axis, keepdims=keepdims, ord=ord)
    return precision.narrow(_scaled(stock, x, ord or 2, axis) if _sums_powers(ord) else stock(x))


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
    stock = functools.partial(jnp.linalg.norm, ord=ord, axis=axis, keepdims=keepdims)
    rank = x.ndim if axis is None else len(axis) if isinstance(axis, tuple) else 1
    if ord is None or ord in ("f", "fro"):
        return precision.narrow(_scaled(stock, x, 2, axis))
    if rank == 1 and _sums_powers(ord):
        return precision.narrow(_scaled(stock, x, float(ord), axis))
    if rank == 2 and ord in ("nuc", 2, -2):
        axes = axis if isinstance(axis, tuple) else (0, 1)
        return precision.narrow(_singular_value_norm(x, ord, axes, keepdims))
    return precision.narrow(stock(x))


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
    if p in (None, 2, -2):
        s = svdvals(x)
        largest, smallest = s[..., 0], s[..., -1]
        ratio = smallest / largest if p == -2 else largest / smallest
    else:
        check_square("cond", "x", x)
        ratio = matrix_norm(x, ord=p) * matrix_norm(inv(x), ord=p)
    singular = jnp.isnan(ratio) & ~jnp.isnan(x).any((-2, -1))
    return precision.narrow(jnp.where(singular, jnp.inf, ratio))
