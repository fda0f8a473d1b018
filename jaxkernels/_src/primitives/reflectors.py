"""Forming and applying Q, a product of Householder reflectors stored as in LAPACK."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core import matrices
from jaxkernels._src.factory import derivatives, stock
from jaxkernels._src.factory.derivatives import Tangent
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.triangular import trsm


def _stock_orgqr(qr: Array, tau: Array) -> list[Array]:
    if tau.shape[-1] == 0:
        return [jnp.zeros_like(qr) + matrices.identity_like(qr)]
    return [lax.linalg.householder_product(qr, tau)]


def _stock_ormqr(qr: Array, tau: Array, b: Array, *, left: bool, adjoint: bool) -> list[Array]:
    if 0 in (tau.shape[-1], *b.shape):
        return [b]
    return [lax.linalg.ormqr(qr, tau, b, left=left, transpose=adjoint)]


ORGQR = Kernel("jaxkernels_orgqr", fallback=_stock_orgqr)
ORMQR = Kernel("jaxkernels_ormqr", fallback=_stock_ormqr)


def _low_rank_form(qr: Array, tau: Array) -> tuple[Array, Array]:
    """Y and Z with Q = I - Y Z. Y holds the reflectors, and Z = T Y^H as in the compact WY form."""
    y = matrices.unit_lower(qr[..., : tau.shape[-1]])
    weighted = tau[..., None] * matrices.adjoint(y)
    return y, trsm(matmul(weighted, y), weighted, lower=False, unit_diagonal=True)


def _tangent_through_reflectors(
    use: Callable[[Array, Array], Array], primals: Any, tangents: Any
) -> Tangent:
    """The tangent of `-use(Y, Z)`."""
    if all(t is None for t in tangents):
        return None
    filled = [jnp.zeros_like(x) if t is None else t for x, t in zip(primals, tangents, strict=True)]
    return -jax.jvp(lambda qr, tau: use(*_low_rank_form(qr, tau)), list(primals), filled)[1]


@derivatives.jvp(ORGQR)
def _orgqr_jvp(primals: Any, tangents: Any) -> Any:
    (q,) = ORGQR(*primals)
    n = q.shape[-1]
    return [q], [_tangent_through_reflectors(lambda y, z: matmul(y, z[..., :n]), primals, tangents)]


@derivatives.jvp(ORMQR)
def _ormqr_jvp(primals: Any, tangents: Any, *, left: bool, adjoint: bool) -> Any:
    (qr, tau, b), db = primals, tangents[2]

    def apply(y: Array, z: Array) -> Array:
        if adjoint:
            y, z = matrices.adjoint(z), matrices.adjoint(y)
        return matmul(y, matmul(z, b)) if left else matmul(matmul(b, y), z)

    dx = _tangent_through_reflectors(apply, primals[:2], tangents[:2])
    if db is not None:
        (direct,) = ORMQR(qr, tau, db, left=left, adjoint=adjoint)
        dx = direct if dx is None else dx + direct
    return ORMQR(qr, tau, b, left=left, adjoint=adjoint), [dx]


@derivatives.transpose(ORMQR)
def _ormqr_transpose(
    qr: Array, tau: Array, cotangent: Array, *, left: bool, adjoint: bool
) -> Array:
    return ORMQR(qr, tau, cotangent.conj(), left=left, adjoint=not adjoint)[0].conj()


@stock.replaces("householder_product")
def _replace_householder_product(a: Any, taus: Any) -> stock.Replacement:
    return stock.Replacement(ORGQR, {})


@stock.replaces("ormqr")
def _replace_ormqr(
    a: Any, taus: Any, c: Any, *, left: bool, transpose: bool
) -> stock.Replacement | str:
    if not taus.shape[-1] <= jax.core.min_dim(*a.shape[-2:]):
        return "taus has more entries than a has reflectors"
    return stock.Replacement(ORMQR, {"left": left, "adjoint": transpose})
