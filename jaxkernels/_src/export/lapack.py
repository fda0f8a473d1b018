"""LAPACK's routines in terms of our kernels, with LAPACK's results and `info`.

Each returns its results under the names that table.py gives them. One that it leaves out is zero.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core import matrices
from jaxkernels._src.core.matrices import diagonal, diagonal_offsets, first_zero
from jaxkernels._src.primitives import triangular
from jaxkernels._src.primitives.banded import GTSV
from jaxkernels._src.primitives.cholesky import POTRF
from jaxkernels._src.primitives.eigh import SYEVD
from jaxkernels._src.primitives.lu import GETRF, permutation
from jaxkernels._src.primitives.qr import GEQP3, GEQRF
from jaxkernels._src.primitives.reflectors import ORGQR, ORMQR
from jaxkernels._src.primitives.schur import GEES, GEEV, GEHRD
from jaxkernels._src.primitives.svd import GESDD, form_of
from jaxkernels._src.primitives.tridiagonal import SYTRD

Results = dict[str, Array]

# What JAX's calls of gesdd and geev report for a matrix that is not finite.
_BAD_MATRIX = -4


def _info(status: Array, *, unconverged: int, non_finite: int) -> Array:
    failure = jnp.where(status == matrices.STATUS_NON_FINITE, non_finite, unconverged)
    return jnp.where(status == 0, 0, failure).astype(jnp.int32)


def _within_triangle(lower: bool, inside: Array, outside: Array) -> Array:
    offsets = diagonal_offsets(inside)
    return jnp.where(offsets <= 0 if lower else offsets >= 0, inside, outside)


def _eigenvalues(w: Array) -> Results:
    return {"w": w, "wr": w.real, "wi": w.imag}


def trsm(
    a: Array,
    b: Array,
    alpha: Array | None = None,
    *,
    left: bool,
    lower: bool,
    op: str,
    unit_diagonal: bool,
) -> Results:
    x = triangular.trsm(
        a,
        b if alpha is None else b * alpha,
        left=left,
        lower=lower,
        transpose=op != "N",
        conjugate=op == "C",
        unit_diagonal=unit_diagonal,
    )
    return {"x": x}


def getrf(a: Array) -> Results:
    # Our status reports non-finite input, which LAPACK factors without complaint.
    lu, pivots, _ = GETRF(a)
    k = pivots.shape[-1]
    return {"lu": lu, "pivots": pivots + 1, "info": first_zero(diagonal(lu[..., :k, :k]))}


def pivots_to_permutation(pivots: Array, *, result_shape: tuple[int, ...]) -> Results:
    return {"permutation": permutation(pivots, result_shape[-1])}


def potrf(a: Array, *, lower: bool) -> Results:
    # LAPACK fails at the first pivot that a non-finite entry reaches, so make that one negative.
    read = matrices.triangle(matrices.hermitian_from(a, lower), lower)
    finite = jnp.isfinite(read).all(-1 if lower else -2, keepdims=True)
    factor, info = POTRF(jnp.where(finite, a, -1), lower=lower, symmetrize=False)
    return {"factor": _within_triangle(lower, factor, a), "info": info}


def geqrf(a: Array) -> Results:
    qr, tau = GEQRF(a)
    return {"qr": qr, "tau": tau}


def orgqr(a: Array, tau: Array) -> Results:
    return {"q": ORGQR(a, tau)[0]}


def ormqr(a: Array, tau: Array, b: Array, *, left: bool, adjoint: bool) -> Results:
    return {"x": ORMQR(a, tau, b, left=left, adjoint=adjoint)[0]}


def gesdd(a: Array, *, full: bool, vectors: bool) -> Results:
    s, u, vh, status = GESDD(a, form=form_of(full, vectors))
    results = {"s": s, "info": _info(status, unconverged=1, non_finite=_BAD_MATRIX)}
    return results | ({"u": u, "vh": vh} if vectors else {})


def syevd(a: Array, *, lower: bool, vectors: bool = True) -> Results:
    w, v, status = SYEVD(a, lower=lower, symmetrize=False, vectors=vectors)
    results = {"w": w, "info": _info(status, unconverged=1, non_finite=1)}
    return results | ({"v": v} if vectors else {})


def geev(a: Array, *, left: bool, right: bool) -> Results:
    w, vl, vr, status = GEEV(a, left=left, right=right, vector_derivatives=False)
    info = _info(status, unconverged=a.shape[-1], non_finite=_BAD_MATRIX)
    vectors = ({"vl": vl} if left else {}) | ({"vr": vr} if right else {})
    return _eigenvalues(w) | vectors | {"info": info}


def gees(a: Array, *, vectors: bool) -> Results:
    t, z, status = GEES(a, vectors=vectors)
    w = diagonal(t)
    if not jnp.iscomplexobj(t):
        # A 2x2 block has equal diagonal entries, and the product of the others is negative.
        root = jnp.sqrt(jnp.abs(t))
        coupling, offsets = root * root.mT, diagonal_offsets(t)
        below, above = (matrices.keep(offsets == k, coupling).sum(-1) for k in (-1, 1))
        w = lax.complex(w, above - below)
    n = a.shape[-1]
    results = {"t": t, "info": _info(status, unconverged=n, non_finite=n)}
    return results | _eigenvalues(w) | ({"z": z} if vectors else {})


def gehrd(a: Array, *, low: int, high: int) -> Results:
    if (low, high) != (1, a.shape[-1]):
        raise ValueError(f"it reduces only rows {low} to {high} of {a.shape[-1]}")
    h, tau = GEHRD(a)
    return {"h": h, "tau": tau}


def sytrd(a: Array, *, lower: bool) -> Results:
    return dict(zip(("reduced", "d", "e", "tau"), SYTRD(a, lower=lower), strict=True))


def geqp3(a: Array, fixed: Array) -> Results:
    """JAX fixes no column in front. A member that does is NaN."""
    _, qr, tau, order = GEQP3(a, form="reflectors")
    return {"qr": matrices.nan_unless((fixed == 0).all(-1), qr), "order": order + 1, "tau": tau}


def gtsv(dl: Array, d: Array, du: Array, b: Array) -> Results:
    """JAX never reads the factors, which are left out."""
    x, status = GTSV(dl, d, du, b)
    return {"x": x, "info": jnp.maximum(status, 0)}
