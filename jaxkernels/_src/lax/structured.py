"""Tridiagonal matrices, and changed and pivoted Cholesky factors, as in `jax.lax.linalg`."""

import functools
import numbers

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxkernels._src.core.arguments import check_batches, check_square, inexact
from jaxkernels._src.primitives.banded import GTSV
from jaxkernels._src.primitives.cholesky_update import CHOLESKY_UPDATE
from jaxkernels._src.primitives.pivoted_cholesky import PSTRF
from jaxkernels._src.primitives.tridiagonal import SYTRD


@functools.partial(jax.jit, static_argnames="perturb_singular")
def tridiagonal_solve(
    dl: Array, d: Array, du: Array, b: Array, *, perturb_singular: bool = False
) -> Array:
    """Solves with partial pivoting, as `jax.lax.linalg.tridiagonal_solve`. Batches broadcast.

    With `perturb_singular`, it is JAX's own.
    """
    precision, (dl, d, du, b) = inexact("tridiagonal_solve", dl=dl, d=d, du=du, b=b)
    if b.ndim < 2 or any(x.shape[-1:] != b.shape[-2:-1] for x in (dl, d, du)):
        raise ValueError(
            "tridiagonal_solve: dl, d and du must have shape (..., n) and b (..., n, k), got "
            f"{dl.shape}, {d.shape}, {du.shape} and {b.shape}"
        )
    check_batches(
        "tridiagonal_solve", dl=dl.shape[:-1], d=d.shape[:-1], du=du.shape[:-1], b=b.shape[:-2]
    )
    if perturb_singular:
        x = jax.lax.linalg.tridiagonal_solve(dl, d, du, b, perturb_singular=True)
        return precision.narrow(x)
    return precision.narrow(GTSV(dl, d, du, b)[0])


@functools.partial(jax.jit, static_argnames="lower")
def tridiagonal(a: ArrayLike, *, lower: bool = True) -> list[Array]:
    """(reflectors, d, e, taus) of each Hermitian matrix, as `jax.lax.linalg.tridiagonal`."""
    precision, (a,) = inexact("tridiagonal", a=a)
    check_square("tridiagonal", "a", a)
    return list(map(precision.narrow, SYTRD(a, lower=lower)))


def _changed(function: str, r: ArrayLike, w: ArrayLike, downdate: bool) -> Array:
    precision, (r, w) = inexact(function, r_matrix=r, w_vector=w)
    check_square(function, "r_matrix", r)
    if w.shape[-1:] != r.shape[-1:]:
        raise ValueError(
            f"{function}: w_vector must have shape (..., {r.shape[-1]}) to match r_matrix, "
            f"got {w.shape}"
        )
    check_batches(function, r_matrix=r.shape[:-2], w_vector=w.shape[:-1])
    return precision.narrow(CHOLESKY_UPDATE(r, w, downdate=downdate)[0])


@jax.jit
def cholesky_update(r_matrix: ArrayLike, w_vector: ArrayLike) -> Array:
    """The upper factor of R^H R + w w^H, as `jax.lax.linalg.cholesky_update`, for batches too."""
    return _changed("cholesky_update", r_matrix, w_vector, downdate=False)


@jax.jit
def cholesky_downdate(r_matrix: ArrayLike, w_vector: ArrayLike) -> Array:
    """The upper factor of R^H R - w w^H, or NaN if that is not positive definite."""
    return _changed("cholesky_downdate", r_matrix, w_vector, downdate=True)


@functools.partial(jax.jit, static_argnames="max_rank")
def pivoted_cholesky(
    a: ArrayLike, *, max_rank: int | None = None, rtol: ArrayLike | None = None
) -> tuple[Array, Array, Array]:
    """(L, p, rank) with `a[p][:, p]` = L L^H for each semidefinite matrix, as LAPACK's `pstrf`.

    Args:
      a: matrices of shape (..., n, n), whose lower triangles are read.
      max_rank: the most columns to compute, by default n. Fewer give an approximation.
      rtol: the factorisation stops at a pivot of at most this times the largest diagonal entry,
        by default n eps. It may have a batch shape.

    Returns:
      L, lower triangular, with min(`max_rank`, n) columns that are zero from `rank` on; the order
      p; and the rank. Whether `a` is semidefinite is not checked.
    """
    name = "pivoted_cholesky"
    precision, (a,) = inexact(name, a=a)
    check_square(name, "a", a)
    n, real = a.shape[-1], jnp.finfo(a.dtype)
    if max_rank is not None and not (isinstance(max_rank, numbers.Integral) and max_rank >= 0):
        raise ValueError(f"{name}: max_rank must be None or a count, got {max_rank!r}")
    if jnp.iscomplexobj(rtol):
        raise TypeError(f"{name}: rtol must be real, got dtype {jnp.result_type(rtol)}")
    rtol = jnp.asarray(n * float(real.eps) if rtol is None else rtol, real.dtype)
    check_batches(name, a=a.shape[:-2], rtol=rtol.shape)
    columns = n if max_rank is None else jax.core.min_dim(int(max_rank), n)
    factor, order, rank = PSTRF(a, rtol, columns=columns)
    return precision.narrow(factor), order, rank
