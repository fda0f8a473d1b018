"""Cholesky factorisation, and solves with its factor."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core import matrices
from jaxkernels._src.core.matrices import adjoint
from jaxkernels._src.factory import derivatives, stock
from jaxkernels._src.factory.derivatives import minus
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.triangular import trsm


def _stock_factor(hermitian: Array) -> tuple[Array, Array]:
    factor = lax.linalg.cholesky(hermitian, symmetrize_input=False)
    roots = matrices.diagonal(factor).real  # An entry that is not finite reaches one of these.
    return factor, ((roots > 0) & (roots < jnp.inf)).all(-1)


def _first_bad_pivot(hermitian: Array, failed: Array) -> Array:
    """Stock JAX only says that a member failed, so bisect on the order of its leading block."""
    corner = jnp.maximum(matrices.indices(hermitian, -1), matrices.indices(hermitian, -2))

    def halve(bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        good, bad = bounds
        middle = (good + bad) // 2
        leading = corner < middle[..., None, None]
        _, definite = _stock_factor(
            jnp.where(leading, hermitian, matrices.identity_like(hermitian))
        )
        return jnp.where(definite, middle, good), jnp.where(definite, bad, middle)

    bad = failed.astype(jnp.int32) * jnp.asarray(hermitian.shape[-1], jnp.int32)
    return lax.while_loop(lambda bounds: (bounds[1] - bounds[0] > 1).any(), halve, (bad * 0, bad))[
        1
    ]


def _stock_potrf(a: Array, *, lower: bool, symmetrize: bool) -> list[Array]:
    hermitian = matrices.hermitian_input(a, lower, symmetrize)
    finite = matrices.all_finite(hermitian)
    factor, definite = _stock_factor(hermitian)
    factor = matrices.tril(matrices.nan_unless(definite, factor))
    status = matrices.with_input_status(_first_bad_pivot(hermitian, finite & ~definite), finite)
    return [factor if lower else adjoint(factor), status]


def _solve_twice(factor: Array, b: Array, *, lower: bool) -> list[Array]:
    y = trsm(factor, b, lower=lower, transpose=not lower, conjugate=not lower)
    return [trsm(factor, y, lower=lower, transpose=lower, conjugate=lower)]


POTRF = Kernel("jaxkernels_potrf", fallback=_stock_potrf)
POTRS = Kernel("jaxkernels_potrs", fallback=_solve_twice)


@derivatives.jvp(POTRF)
def _potrf_jvp(primals: Any, tangents: Any, *, lower: bool, symmetrize: bool) -> Any:
    # L^-1 dA L^-H = F + F^H, where F = L^-1 dL is lower triangular with a real diagonal.
    factor, status = POTRF(*primals, lower=lower, symmetrize=symmetrize)
    left = factor if lower else adjoint(factor)
    both = trsm(left, matrices.hermitian_input(tangents[0], lower, symmetrize), lower=True)
    both = trsm(left, both, lower=True, left=False, transpose=True, conjugate=True)
    half = jnp.where(matrices.diagonal_offsets(both) == 0, both * 0.5, matrices.tril(both))
    change = matmul(left, half)
    return [factor, status], [change if lower else adjoint(change), None]


@derivatives.jvp(POTRS)
def _potrs_jvp(primals: Any, tangents: Any, *, lower: bool) -> Any:
    (factor, b), (dfactor, db) = primals, tangents
    (x,) = POTRS(factor, b, lower=lower)
    change = None
    if dfactor is not None:
        left, dleft = (matrices.tril(f if lower else adjoint(f)) for f in (factor, dfactor))
        change = matmul(dleft, matmul(adjoint(left), x)) + matmul(left, matmul(adjoint(dleft), x))
    return [x], POTRS(factor, minus(db, change), lower=lower)


@derivatives.transpose(POTRS)
def potrs_transposed(factor: Array, b: Array, *, lower: bool) -> Array:
    """Solves with the transpose of a Hermitian matrix, which is its conjugate."""
    return POTRS(factor, b.conj(), lower=lower)[0].conj()


@stock.replaces("cholesky")
def _replace_cholesky(a: Any) -> stock.Replacement:
    return stock.Replacement(
        POTRF, {"lower": True, "symmetrize": False}, lambda factor, _: [factor]
    )
