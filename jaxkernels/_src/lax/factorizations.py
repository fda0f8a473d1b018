"""The functions of `jax.lax.linalg` for Cholesky, LU and triangular solves."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxkernels._src.core.arguments import (
    check_batches,
    check_matrix,
    check_square,
    inexact,
    symmetric,
)
from jaxkernels._src.primitives.cholesky import POTRF
from jaxkernels._src.primitives.lu import GETRF, permutation
from jaxkernels._src.primitives.triangular import trsm


@functools.partial(jax.jit, static_argnames="symmetrize_input")
def cholesky(x: Array, *, symmetrize_input: bool = True) -> Array:
    """The lower Cholesky factor of each matrix, as `jax.lax.linalg.cholesky`."""
    precision, (x,) = symmetric("cholesky", x, symmetrize_input)
    check_square("cholesky", "x", x)
    return precision.narrow(POTRF(x, lower=True, symmetrize=symmetrize_input)[0])


@jax.jit
def lu(x: ArrayLike) -> list[Array]:
    """The packed LU factors, pivots and permutation of each matrix, as `jax.lax.linalg.lu`."""
    precision, (x,) = inexact("lu", x=x)
    check_matrix("lu", "x", x)
    factors, pivots, _ = GETRF(x)
    return [precision.narrow(factors), pivots, permutation(pivots, x.shape[-2])]


def lu_pivots_to_permutation(pivots: ArrayLike, permutation_size: int) -> Array:
    """The permutation that LU's row exchanges make, as `jax.lax.linalg.lu_pivots_to_permutation`.

    A pivot that is out of range exchanges nothing.
    """
    pivots = jnp.asarray(pivots)
    if pivots.dtype != jnp.int32:
        raise TypeError(f"lu_pivots_to_permutation: pivots must be int32, got {pivots.dtype}")
    if pivots.ndim < 1 or not permutation_size >= pivots.shape[-1]:
        raise ValueError(
            "lu_pivots_to_permutation: pivots must have shape (..., k) with k at most "
            f"permutation_size = {permutation_size}, got {pivots.shape}"
        )
    return permutation(pivots, permutation_size)


@functools.partial(
    jax.jit, static_argnames=("left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal")
)
def triangular_solve(
    a: ArrayLike,
    b: ArrayLike,
    *,
    left_side: bool = False,
    lower: bool = False,
    transpose_a: bool = False,
    conjugate_a: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    """Solves op(a) x = b or x op(a) = b, as `jax.lax.linalg.triangular_solve`."""
    precision, (a, b) = inexact("triangular_solve", a=a, b=b)
    check_square("triangular_solve", "a", a)
    vector = b.ndim == a.ndim - 1
    along, across = (-2, -1) if left_side else (-1, -2)
    matrix = jnp.expand_dims(b, across) if vector else b
    if matrix.ndim != a.ndim or matrix.shape[along] != a.shape[-1]:
        core = "n, k" if left_side else "k, n"
        raise ValueError(
            f"triangular_solve: b must have shape (..., n) or (..., {core}) to match a of shape "
            f"{a.shape}, got {b.shape}"
        )
    check_batches("triangular_solve", a=a.shape[:-2], b=matrix.shape[:-2])
    x = trsm(
        a,
        matrix,
        left=left_side,
        lower=lower,
        transpose=transpose_a,
        conjugate=conjugate_a,
        unit_diagonal=unit_diagonal,
    )
    return precision.narrow(x.squeeze(across) if vector else x)
