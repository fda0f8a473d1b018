"""LU factorisation with partial pivoting, and solves with its factors."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core import matrices, scaling
from jaxkernels._src.core.matrices import apply_op, tril, triu, unit_lower
from jaxkernels._src.core.problem import Dim
from jaxkernels._src.factory import derivatives, stock
from jaxkernels._src.factory.derivatives import minus
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.rows import take_rows
from jaxkernels._src.primitives.triangular import trsm


def _guarded_stock_lu(a: Array) -> tuple[Array, Array]:
    """On a GPU stock LU can lose a NaN, and it squares complex entries, which may overflow."""
    if jnp.iscomplexobj(a):
        # Scaling a column changes neither the pivots nor L.
        scale = scaling.magnitude(a, axes=(-2,))
        lu, pivots, _ = lax.linalg.lu(scaling.times(a, 1 / scale))
        lu = scaling.times(lu, jnp.where(matrices.diagonal_offsets(a) < 0, 1, scale))
    else:
        lu, pivots, _ = lax.linalg.lu(a)
    return matrices.nan_unless(~jnp.isnan(a).any((-2, -1)), lu), pivots


def _stock_getrf(a: Array) -> list[Array]:
    lu, pivots = _guarded_stock_lu(a)
    k = pivots.shape[-1]
    status = matrices.first_zero(matrices.diagonal(lu[..., :k, :k]))
    return [lu, pivots, matrices.with_input_status(status, matrices.all_finite(a))]


def _stock_permutation(pivots: Array, *, size: Dim) -> list[Array]:
    valid = (pivots >= 0) & (pivots < jnp.asarray(size, jnp.int32))
    pivots = jnp.where(valid, pivots, matrices.indices(pivots, -1))
    return [lax.linalg.lu_pivots_to_permutation(pivots, size)]


def _permute_and_solve(
    lu: Array, pivots: Array, b: Array, *, transpose: bool, conjugate: bool
) -> list[Array]:
    rows = permutation(pivots, lu.shape[-1])
    if not transpose:
        y = trsm(lu, take_rows(b, rows), lower=True, unit_diagonal=True, conjugate=conjugate)
        return [trsm(lu, y, lower=False, conjugate=conjugate)]
    y = trsm(lu, b, lower=False, transpose=True, conjugate=conjugate)
    y = trsm(lu, y, lower=True, unit_diagonal=True, transpose=True, conjugate=conjugate)
    return [take_rows(y, jnp.argsort(rows))]


GETRF = Kernel(
    "jaxkernels_getrf",
    fallback=_stock_getrf,
    sizes=lambda sizes: {"k": jax.core.min_dim(sizes["m"], sizes["n"])},
)
PIVOTS_TO_PERMUTATION = Kernel(
    "jaxkernels_lu_pivots_to_permutation",
    fallback=_stock_permutation,
    sizes=lambda sizes, size: {"n": size},
)
GETRS = Kernel("jaxkernels_getrs", fallback=_permute_and_solve)


def permutation(pivots: Array, size: Dim) -> Array:
    return PIVOTS_TO_PERMUTATION(pivots, size=size)[0]


def getrs(
    lu: Array, pivots: Array, b: Array, *, transpose: bool = False, conjugate: bool = False
) -> Array:
    """Solves op(a) x = b, given the results of GETRF(a)."""
    return GETRS(lu, pivots, b, transpose=transpose, conjugate=conjugate)[0]


@derivatives.jvp(GETRF)
def _getrf_jvp(primals: Any, tangents: Any) -> Any:
    # In the leading square, L^-1 P dA U^-1 = L^-1 dL + dU U^-1: strictly lower plus upper.
    lu, pivots, status = GETRF(*primals)
    (m, n), k = lu.shape[-2:], pivots.shape[-1]
    da = take_rows(tangents[0], permutation(pivots, m))
    square = lu[..., :k, :k]
    both = trsm(square, da[..., :k, :k], lower=True, unit_diagonal=True)
    both = trsm(square, both, lower=False, left=False)
    dl, du = matmul(unit_lower(square), tril(both, -1)), matmul(triu(both), triu(square))
    dlu = dl + du
    if m != k:
        below = trsm(square, da[..., k:, :] - matmul(lu[..., k:, :], du), lower=False, left=False)
        dlu = jnp.concatenate([dlu, below], -2)
    elif n != k:
        beside = trsm(square, da[..., k:] - matmul(dl, lu[..., k:]), lower=True, unit_diagonal=True)
        dlu = jnp.concatenate([dlu, beside], -1)
    return [lu, pivots, status], [dlu, None, None]


@derivatives.jvp(GETRS)
def _getrs_jvp(primals: Any, tangents: Any, *, transpose: bool, conjugate: bool) -> Any:
    (lu, pivots, b), (dlu, _, db) = primals, tangents
    flags = {"transpose": transpose, "conjugate": conjugate}
    x = getrs(lu, pivots, b, **flags)
    if dlu is None:
        return [x], [getrs(lu, pivots, db, **flags)]
    lower, upper, dlower, dupper = (
        apply_op(factor, **flags) for factor in (unit_lower(lu), triu(lu), tril(dlu, -1), triu(dlu))
    )
    if transpose:
        z = take_rows(x, permutation(pivots, lu.shape[-1]))
        change = matmul(dupper, matmul(lower, z)) + matmul(upper, matmul(dlower, z))
        return [x], [getrs(lu, pivots, minus(db, change), **flags)]
    change = trsm(lu, matmul(dlower, matmul(upper, x)), lower=True, unit_diagonal=True, **flags)
    change = trsm(lu, change + matmul(dupper, x), lower=False, **flags)
    return [x], [minus(None if db is None else getrs(lu, pivots, db, **flags), change)]


@derivatives.transpose(GETRS)
def _getrs_transpose(
    lu: Array, pivots: Array, cotangent: Array, *, transpose: bool, conjugate: bool
) -> Array:
    return getrs(lu, pivots, cotangent, transpose=not transpose, conjugate=conjugate)


@stock.replaces("lu")
def _replace_lu(a: Any) -> stock.Replacement:
    return stock.Replacement(
        GETRF, {}, lambda lu, pivots, _: [lu, pivots, permutation(pivots, a.shape[-2])]
    )


@stock.replaces("lu_pivots_to_permutation")
def _replace_pivots_to_permutation(pivots: Any, *, permutation_size: Dim) -> stock.Replacement:
    return stock.Replacement(PIVOTS_TO_PERMUTATION, {"size": permutation_size})
