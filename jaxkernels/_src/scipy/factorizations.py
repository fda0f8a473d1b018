"""The functions of `jax.scipy.linalg` that rest on Cholesky and LU. All take batches.

As in JAX, the `overwrite_*`, `check_finite` and `debug` arguments are accepted and ignored.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxkernels._src.core import matrices
from jaxkernels._src.core.arguments import (
    check_batches,
    check_matrix,
    check_square,
    promote,
    right_hand_sides,
)
from jaxkernels._src.numpy import factorizations as numpy_linalg
from jaxkernels._src.primitives.cholesky import POTRF, POTRS, potrs_transposed
from jaxkernels._src.primitives.lu import GETRF, getrs, permutation
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.rows import take_rows
from jaxkernels._src.primitives.tangents.linear_maps import varying_alike
from jaxkernels._src.primitives.triangular import trsm

_TRANSPOSE_AND_CONJUGATE: dict[int | str, tuple[bool, bool]] = {
    0: (False, False),
    "N": (False, False),
    1: (True, False),
    "T": (True, False),
    2: (True, True),
    "C": (True, True),
}


def _op_flags(function: str, trans: int | str) -> dict[str, bool]:
    if trans not in _TRANSPOSE_AND_CONJUGATE:
        raise ValueError(f"{function}: trans must be 0, 1, 2, 'N', 'T' or 'C', got {trans!r}")
    transpose, conjugate = _TRANSPOSE_AND_CONJUGATE[trans]
    return {"transpose": transpose, "conjugate": conjugate}


def _solve_with(
    solver: Callable[[Array, Array], Array], function: str, name: str, a: ArrayLike, b: ArrayLike
) -> Array:
    """Runs a solver for columns. As in JAX, `b` with one axis fewer than `a` holds vectors."""
    precision, (a, b) = promote(function, **{name: jnp.asarray(a), "b": jnp.asarray(b)})
    vector = b.ndim == 1 or (b.ndim > 1 and b.ndim == a.ndim - 1 and b.shape[-1] == a.shape[-1])
    x = solver(a, right_hand_sides(function, name, a, b, vector))
    return precision.narrow(x[..., 0] if vector else x)


@functools.partial(jax.jit, static_argnums=(0, 2))
def _cholesky(function: str, a: ArrayLike, lower: bool) -> Array:
    precision, (a,) = promote(function, a=jnp.asarray(a))
    check_square(function, "a", a)
    return precision.narrow(POTRF(a, lower=lower, symmetrize=False)[0])


def cholesky(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    """The upper or lower Cholesky factor, from that triangle of `a` alone."""
    return _cholesky("cholesky", a, lower)


def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """The Cholesky factor and `lower`, for `cho_solve`."""
    return _cholesky("cho_factor", a, lower), lower


@functools.partial(jax.jit, static_argnames="lower")
def _cho_solve(c: ArrayLike, b: ArrayLike, lower: bool) -> Array:
    return _solve_with(lambda c, b: POTRS(c, b, lower=lower)[0], "cho_solve", "c", c, b)


def cho_solve(
    c_and_lower: tuple[ArrayLike, bool],
    b: ArrayLike,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Solves a x = b, given `cho_factor(a)`."""
    c, lower = c_and_lower
    return _cho_solve(c, b, lower)


def det(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The same as `jaxkernels.linalg.det`."""
    return numpy_linalg.det(a)


def inv(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The same as `jaxkernels.linalg.inv`."""
    return numpy_linalg.inv(a)


@functools.partial(jax.jit, static_argnames=("overwrite_a", "check_finite"))
def lu_factor(
    a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, Array]:
    """The packed LU factors and the pivots, counted from 0, for `lu_solve`."""
    precision, (a,) = promote("lu_factor", a=jnp.asarray(a))
    check_matrix("lu_factor", "a", a)
    factors, pivots, _ = GETRF(a)
    return precision.narrow(factors), pivots


@functools.partial(jax.jit, static_argnames=("trans", "overwrite_b", "check_finite"))
def lu_solve(
    lu_and_piv: tuple[Array, ArrayLike],
    b: ArrayLike,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Solves a x = b (`trans` 0), a^T x = b (1) or a^H x = b (2), given `lu_factor(a)`."""
    pivots = jnp.asarray(lu_and_piv[1])
    flags = _op_flags("lu_solve", trans)
    if not jnp.issubdtype(pivots.dtype, jnp.integer):
        raise TypeError(f"lu_solve: piv must hold integers, got dtype {pivots.dtype}")

    def solver(lu: Array, columns: Array) -> Array:
        if pivots.shape[-1:] != lu.shape[-1:]:
            raise ValueError(
                f"lu_solve: piv must have shape (..., {lu.shape[-1]}), got {pivots.shape}"
            )
        check_batches("lu_solve", lu=lu.shape[:-2], piv=pivots.shape[:-1], b=columns.shape[:-2])
        return getrs(lu, pivots.astype(jnp.int32), columns, **flags)

    return _solve_with(solver, "lu_solve", "lu", lu_and_piv[0], b)


@functools.partial(jax.jit, static_argnames=("permute_l", "overwrite_a", "check_finite"))
def lu(
    a: ArrayLike, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, ...]:
    """(P, L, U) with a = P L U, or (P L, U) if `permute_l`."""
    precision, (a,) = promote("lu", a=jnp.asarray(a))
    check_matrix("lu", "a", a)
    factors, pivots, _ = GETRF(a)
    rows, k = permutation(pivots, a.shape[-2]), pivots.shape[-1]
    lower, upper = matrices.unit_lower(factors[..., :k]), matrices.triu(factors[..., :k, :])
    if permute_l:
        results = [take_rows(lower, jnp.argsort(rows)), upper]
    else:
        results = [
            (rows[..., None, :] == matrices.indices(a, -2)).astype(a.real.dtype),
            lower,
            upper,
        ]
    return tuple(map(precision.narrow, results))


@functools.partial(jax.jit, static_argnames="lower")
def _solve_positive(a: ArrayLike, b: ArrayLike, lower: bool) -> Array:
    def solver(a: Array, columns: Array) -> Array:
        # As in JAX, the derivative treats `a` as a full matrix, though one triangle is read.
        factor, _ = POTRF(lax.stop_gradient(a), lower=lower, symmetrize=False)
        columns = lax.expand_dims(columns, range(a.ndim - columns.ndim))
        a = lax.expand_dims(a, range(columns.ndim - a.ndim))
        a, factor, columns = varying_alike(a, factor, columns)
        return lax.custom_linear_solve(
            functools.partial(matmul, a),
            columns + jnp.zeros_like(a.sum(-1, keepdims=True)),  # Shaped and sharded as x is.
            solve=lambda _, x: POTRS(factor, x, lower=lower)[0],
            transpose_solve=lambda _, x: potrs_transposed(factor, x, lower=lower),
        )

    return _solve_with(solver, "solve", "a", a, b)


def solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    debug: bool = False,
    check_finite: bool = True,
    assume_a: str = "gen",
) -> Array:
    """Solves a x = b: by Cholesky if `assume_a` is "pos", and by LU for "gen", "sym" or "her"."""
    if assume_a not in ("gen", "sym", "her", "pos"):
        raise ValueError(f"solve: assume_a must be 'gen', 'sym', 'her' or 'pos', got {assume_a!r}")
    return _solve_positive(a, b, lower) if assume_a == "pos" else numpy_linalg.solve(a, b)


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _solve_triangular(
    a: ArrayLike, b: ArrayLike, trans: int | str, lower: bool, unit: bool
) -> Array:
    flags = _op_flags("solve_triangular", trans)
    flags |= {"lower": lower, "unit_diagonal": unit}
    return _solve_with(lambda a, b: trsm(a, b, **flags), "solve_triangular", "a", a, b)


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    debug: Any = None,
    check_finite: bool = True,
) -> Array:
    """Solves a x = b, a^T x = b or a^H x = b, reading one triangle of `a`."""
    return _solve_triangular(a, b, trans, lower, unit_diagonal)
