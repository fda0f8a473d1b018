"""Householder QR, as reflectors or with Q formed."""

from collections.abc import Mapping
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core import matrices, scaling
from jaxkernels._src.core.bands import padded
from jaxkernels._src.core.matrices import adjoint, diagonal, diagonal_offsets, tril, triu
from jaxkernels._src.core.problem import Dim
from jaxkernels._src.factory import derivatives, stock
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.fallbacks.checked_qr import checked_geqrf
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.reflectors import ORGQR
from jaxkernels._src.primitives.rows import take_rows
from jaxkernels._src.primitives.tangents.nonsmooth import infinite_unless
from jaxkernels._src.primitives.triangular import trsm

Form = Literal["complete", "reduced", "r"]


def _sizes(sizes: Mapping[str, Dim], form: Form) -> dict[str, Dim]:
    m, k = sizes["m"], jax.core.min_dim(sizes["m"], sizes["n"])
    p, s = {"complete": (m, m), "reduced": (k, k), "r": (0, k)}[form]
    return {"p": p, "s": s}


def resize(a: Array, axis: int, extent: Dim) -> Array:
    """Cuts `a` short along one axis, or pads it with zeros."""
    return padded(a, 0, extent - a.shape[axis], axis)


def _factor_then_form(a: Array, *, form: Form) -> list[Array]:
    sizes = _sizes(dict(zip("mn", a.shape[-2:], strict=True)), form)

    def finish(qr: Array, tau: Array) -> list[Array]:
        q = a[..., :0] if form == "r" else ORGQR(resize(qr, -1, sizes["p"]), tau)[0]
        return [q, triu(qr[..., : sizes["s"], :])]

    return checked_geqrf(a, finish)


GEQRF = Kernel(
    "jaxkernels_geqrf",
    fallback=checked_geqrf,
    sizes=lambda sizes: {"k": jax.core.min_dim(sizes["m"], sizes["n"])},
)
QR = Kernel("jaxkernels_qr", fallback=_factor_then_form, sizes=_sizes)


def _pivoted_sizes(sizes: Mapping[str, Dim], form: Form | Literal["reflectors"]) -> dict[str, Dim]:
    if form == "reflectors":
        return {"p": 0, "s": sizes["m"], "t": jax.core.min_dim(sizes["m"], sizes["n"])}
    return {**_sizes(sizes, form), "t": 0}


def _stock_geqp3(a: Array, *, form: Form | Literal["reflectors"]) -> list[Array]:
    """JAX tells the order of the columns, but not the reflectors."""
    finite = matrices.all_finite(a)
    unit = scaling.times(matrices.keep(finite[..., None, None], a), 1 / scaling.magnitude(a))
    order = lax.linalg.qr(unit, pivoting=True, full_matrices=False)[2]
    ordered = take_rows(a.mT, order).mT
    if form == "reflectors":
        results = [a[..., :0], *GEQRF(ordered)]
    else:
        results = [*QR(ordered, form=form), a[..., :0, :].sum(-1)]
    return [*(matrices.nan_unless(finite, x) for x in results), order]


GEQP3 = Kernel("jaxkernels_geqp3", fallback=_stock_geqp3, sizes=_pivoted_sizes)


def pivoted_qr(a: Array, form: Form) -> list[Array]:
    """Q, R and the order of the columns."""
    q, r, _, order = GEQP3(a, form=form)
    return [q, r, order]


def _without_zero_pivots(triangular: Array, pivots: Array, rows: Dim) -> tuple[Array, Array]:
    """An invertible stand-in for a triangular matrix, and which steps precede its first zero pivot.

    Those steps have derivatives, and do not depend on what stands in for the later ones.
    """
    steps, zero = matrices.indices(pivots, -1), pivots == 0
    count = jnp.asarray(rows, jnp.int32)
    # The last row of a real matrix is not reflected, so its pivot is harmless.
    harmful = zero if jnp.iscomplexobj(pivots) else zero & (steps != count - 1)
    first = jnp.where(harmful, steps, count).min(-1, keepdims=True, initial=count)
    filler = scaling.magnitude(triangular).astype(triangular.dtype)
    replaced = (diagonal_offsets(triangular) == 0) & zero[..., None]
    return jnp.where(replaced, filler, triangular), steps < first


def _reduced_tangents(q: Array, r: Array, da: Array) -> tuple[Array, Array, Array]:
    """Finite dQ and dR, and for which columns of Q and rows of R they hold."""
    # Q^H dA R^-1 = Q^H dQ + dR R^-1: skew-Hermitian plus upper triangular with a real diagonal.
    m, k = q.shape[-2:]
    square, defined = _without_zero_pivots(r[..., :k], diagonal(r[..., :k]), m)
    projected = matmul(adjoint(q), da)
    both = trsm(square, projected[..., :k], lower=False, left=False)
    turn = tril(both, -1) - adjoint(tril(both, -1))
    if jnp.iscomplexobj(da):
        turn += matrices.keep(diagonal_offsets(both) == 0, both.imag.astype(da.dtype) * 1j)
    dr = triu(projected - matmul(turn, r))
    if m == k:
        return matmul(q, turn), dr, defined
    return trsm(square, da - matmul(q, dr), lower=False, left=False), dr, defined


def _reflector_tangents(qr: Array, tau: Array, q: Array, dq: Array, defined: Array) -> list[Array]:
    """The tangents of the reflectors' entries below the diagonal, and of tau."""
    # I - Q = Y W is an LU factorisation: Y holds the reflectors, and W has tau on its diagonal.
    m, k = q.shape[-2:]
    y = matrices.unit_lower(qr[..., :k])
    top = y[..., :k, :]
    w = trsm(top, (matrices.identity_like(q) - q)[..., :k, :], lower=True, unit_diagonal=True)
    w, reflected = _without_zero_pivots(w, tau, m)
    moved = trsm(w, -dq, lower=False, left=False)
    upper = triu(trsm(top, moved[..., :k, :], lower=True, unit_diagonal=True))
    defined &= reflected
    return [
        infinite_unless(defined[..., None, :], tril(moved - matmul(y, upper), -1)),
        infinite_unless(defined, diagonal(upper) * tau),
    ]


@derivatives.jvp(GEQRF)
def _geqrf_jvp(primals: Any, tangents: Any) -> Any:
    qr, tau = GEQRF(*primals)
    (m, n), k = qr.shape[-2:], tau.shape[-1]
    (q,) = ORGQR(qr[..., :k], tau)
    dq, dr, defined = _reduced_tangents(q, triu(qr[..., :k, :]), tangents[0])
    dy, dtau = _reflector_tangents(qr, tau, q, dq, defined)
    dr = resize(infinite_unless(defined[..., None], dr), -2, m)
    return [qr, tau], [jnp.where(diagonal_offsets(qr) < 0, resize(dy, -1, n), dr), dtau]


@derivatives.jvp(QR)
def _qr_jvp(primals: Any, tangents: Any, *, form: Form) -> Any:
    q, r = QR(*primals, form="reduced" if form == "r" else form)
    m, k = q.shape[-2], jax.core.min_dim(*primals[0].shape[-2:])
    finite_dq, dr, defined = _reduced_tangents(q[..., :k], r[..., :k, :], tangents[0])
    dq = infinite_unless(defined[..., None, :], finite_dq)
    dr = infinite_unless(defined[..., None], dr)
    if form == "r":
        return [q[..., :0], r], [None, dr]
    if q.shape[-1] != k:  # The further columns of Q are whatever the reflectors make them.
        qr, tau = GEQRF(*primals)
        _, rest = jax.jvp(
            lambda qr, tau: ORGQR(resize(qr, -1, m), tau)[0][..., k:],
            [qr, tau],
            _reflector_tangents(qr, tau, q[..., :k], finite_dq, defined),
        )
        dq, dr = jnp.concatenate([dq, rest], -1), resize(dr, -2, m)
    return [q, r], [dq, dr]


@derivatives.jvp(GEQP3)
def _geqp3_jvp(primals: Any, tangents: Any, *, form: Form) -> Any:
    # The factors come from the same call as their tangents, so that the two agree in sign.
    _, _, tau, order = GEQP3(lax.stop_gradient(primals[0]), form="r")
    a, da = (take_rows(x[0].mT, order).mT for x in (primals, tangents))
    factors, changes = _qr_jvp([a], [da], form=form)
    return [*factors, tau, order], [*changes, None, None]


@stock.replaces("geqrf")
def _replace_geqrf(a: Any) -> stock.Replacement:
    return stock.Replacement(GEQRF, {})


@stock.replaces("qr")
def _replace_qr(
    a: Any, *, pivoting: bool, full_matrices: bool, use_magma: bool | None
) -> stock.Replacement:
    params = {"form": "complete" if full_matrices else "reduced"}
    if pivoting:
        return stock.Replacement(GEQP3, params, lambda q, r, _, order: [q, r, order])
    return stock.Replacement(QR, params)
