"""The functions of `jax.numpy.linalg` that cut off small singular values."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxkernels._src.core import matrices, scaling
from jaxkernels._src.core.arguments import check_batches, check_matrix, check_square, promote
from jaxkernels._src.numpy.decompositions import decompose
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.pseudoinverse import least_squares, pseudoinverse, truncate


def _noise(a: Array, s: Array) -> Array:
    """The relative size of the singular values that rounding alone can make."""
    return jnp.asarray(jax.core.max_dim(*a.shape[-2:]), s.dtype) * float(jnp.finfo(s.dtype).eps)


def _unit_sized(function: str, name: str, a: Array) -> tuple[Array, Array]:
    """`a` over its size, and that. Its singular values could overflow where no entry does."""
    check_matrix(function, name, a)
    size = scaling.magnitude(a)
    return scaling.times(a, 1 / size), size


def _largest(s: Array) -> Array:
    return s[..., :1]


def _for_each_matrix(function: str, tolerance: ArrayLike, s: Array) -> Array:
    """A scalar or a batch of tolerances, to broadcast against the singular values."""
    tolerance = jnp.asarray(tolerance, s.dtype)
    check_batches(function, matrix=s.shape[:-1], rtol=tolerance.shape)
    return lax.expand_dims(tolerance[..., None], range(s.ndim - 1 - tolerance.ndim))


@functools.partial(jax.jit, static_argnames="hermitian")
def pinv(
    a: ArrayLike,
    rtol: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rcond: ArrayLike | None = None,
) -> Array:
    """The pseudoinverse of each matrix, as `jax.numpy.linalg.pinv`.

    Singular values up to `rtol` times the largest are dropped; by default `rtol` is
    10 max(m, n) eps. `rcond` is another name for it.
    """
    if rtol is not None and rcond is not None:
        raise ValueError("pinv: give only one of rtol and rcond")
    precision, (a,) = promote("pinv", a=a)
    if hermitian:
        check_square("pinv", "a", a)
    a, size = _unit_sized("pinv", "a", a)
    s, u, vh, _ = decompose("pinv", "a", lax.stop_gradient(a), "thin", hermitian)
    rtol = rcond if rtol is None else rtol
    rtol = _for_each_matrix("pinv", 10 * _noise(a, s) if rtol is None else rtol, s)
    svd = truncate(u, s, vh, s > rtol * _largest(s))
    inverse = pseudoinverse(matrices.hermitian_part(a) if hermitian else a, svd)
    return precision.narrow(scaling.times(inverse, 1 / size))


@functools.partial(jax.jit, static_argnames="hermitian")
def matrix_rank(
    M: ArrayLike,
    rtol: ArrayLike | None = None,
    *,
    hermitian: bool = False,
    tol: ArrayLike | None = None,
) -> Array:
    """How many singular values exceed a threshold, as `jax.numpy.linalg.matrix_rank`.

    By default the threshold is max(m, n) eps times the largest. As in JAX, `rtol` and its other
    name `tol` give the threshold itself, not a multiple of the largest value.
    """
    if rtol is not None and tol is not None:
        raise ValueError("matrix_rank: give only one of rtol and tol")
    _, (M,) = promote("matrix_rank", M=M)
    if M.ndim < 2:
        return (M != 0).any().astype(jnp.int32)
    tol = tol if rtol is None else rtol
    if tol is None:
        M, _ = _unit_sized("matrix_rank", "M", M)
    s = decompose("matrix_rank", "M", lax.stop_gradient(M), "values", hermitian)[0]
    if tol is None:
        return (s > _noise(M, s) * _largest(s)).sum(-1)
    threshold = _for_each_matrix("matrix_rank", tol, s)
    return (lax.expand_dims(s, range(threshold.ndim - s.ndim)) > threshold).sum(-1)


@jax.jit
def _lstsq(a: ArrayLike, b: ArrayLike, rcond: ArrayLike | None) -> tuple[Array, ...]:
    precision, (a, b) = promote("lstsq", a=a, b=b)
    if a.ndim != 2:
        raise TypeError(f"lstsq: a must have shape (m, n), got {a.shape}. For a batch, use vmap.")
    if b.ndim not in (1, 2):
        raise TypeError(f"lstsq: b must have shape (m,) or (m, k), got {b.shape}")
    if b.shape[0] != a.shape[0]:
        raise ValueError(f"lstsq: b must have as many rows as a of shape {a.shape}, got {b.shape}")
    columns = b[:, None] if b.ndim == 1 else b
    unit_a, size = _unit_sized("lstsq", "a", a)
    s, u, vh, _ = decompose("lstsq", "a", unit_a, "thin", False)
    rcond = _noise(a, s) if rcond is None else jnp.asarray(rcond, s.dtype)
    rcond = jnp.where(rcond < 0, jnp.finfo(s.dtype).eps, rcond)
    inverted = (s > 0) & (s >= rcond * _largest(s))
    x = least_squares(unit_a, truncate(u, s, vh, inverted), columns, 1 / size)
    misfit = columns - matmul(a, x)
    residuals = (misfit * misfit.conj()).real.sum(0)
    x = x[:, 0] if b.ndim == 1 else x
    s = s * size[0]
    return precision.narrow(x), precision.narrow(residuals), inverted.sum(), precision.narrow(s)


def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: float | None = None, *, numpy_resid: bool = False
) -> tuple[Array, Array, Array, Array]:
    """The least-squares solution of least norm, as `jax.numpy.linalg.lstsq`.

    Returns it with the squared residual of each column, the rank and the singular values. Values
    below `rcond` times the largest are dropped; by default `rcond` is max(m, n) eps. With
    `numpy_resid`, which cannot be traced, the residuals are empty unless m > n = rank.
    """
    x, residuals, rank, s = _lstsq(a, b, rcond)
    m, n = jnp.shape(a)
    if numpy_resid and (m <= n or rank < n):
        residuals = jnp.asarray([])
    return x, residuals, rank, s
