"""Eigenvalues and eigenvectors of a pencil (a, b), through its generalised Schur form."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.composite.schur_functions import as_complex
from jaxkernels._src.core.matrices import adjoint, diagonal, diagonal_offsets, keep, zero_or
from jaxkernels._src.core.scaling import magnitude, over, over_huge, times
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.qz import GGES, TGEVC


class Eigensystem(NamedTuple):
    """The values are alpha / beta. Vectors that were not asked for are None."""

    alpha: Array
    beta: Array
    left: Array | None
    right: Array | None


def _unit_columns(basis: Array, x: Array) -> Array:
    x = matmul(as_complex(basis), x)
    x = over(x, magnitude(x, (-2,)))
    return over(x, jnp.sqrt((x.real**2 + x.imag**2).sum(-2, keepdims=True)))


def eigensystem(a: Array, b: Array, *, left: bool, right: bool) -> Eigensystem:
    s, t, q, z, alpha, beta = GGES(a, b, left=left, right=right)
    vl = vr = None
    if left:  # They are the right vectors of the adjoint, which reversal makes triangular.
        mirrored = (jnp.flip(adjoint(x), (-2, -1)) for x in (s, t))
        (y,) = TGEVC(*mirrored, jnp.flip(alpha.conj(), -1), jnp.flip(beta, -1))
        vl = _unit_columns(q, jnp.flip(y, (-2, -1)))
    if right:
        vr = _unit_columns(z, TGEVC(s, t, alpha, beta)[0])
    return Eigensystem(alpha, beta, vl, vr)


def quotients(alpha: Array, beta: Array) -> Array:
    """As in SciPy, x / 0 is real infinity, and 0 / 0 is NaN."""
    regular = beta != 0
    special = zero_or(regular, jnp.inf, beta.dtype) + zero_or(
        regular | (alpha != 0), jnp.nan, beta.dtype
    )
    w = over_huge(alpha, jnp.where(regular, beta, 1))
    return jnp.where(regular, w, lax.complex(special, jnp.zeros_like(special)))


def _projected(y: Array, a: Array, x: Array) -> Array:
    return matmul(matmul(adjoint(y), as_complex(a)), x)


@jax.custom_jvp
def _vectors(a: Array, b: Array, y: Array, x: Array) -> tuple[Array, Array]:
    """The left and right eigenvectors, with derivatives. Their lengths do not matter."""
    return y, x


@_vectors.defjvp
def _vectors_jvp(primals: Any, tangents: Any) -> Any:
    y, x = _vectors(*primals)
    alpha, beta = (diagonal(_projected(y, m, x)) for m in primals[:2])
    e, f = (_projected(y, m, x) for m in tangents[:2])
    alpha_i, beta_i = alpha[..., :, None], beta[..., :, None]
    alpha_j, beta_j = alpha[..., None, :], beta[..., None, :]
    gaps = alpha_i * beta_j - beta_i * alpha_j
    apart = (gaps != 0) & (diagonal_offsets(gaps) != 0)
    inverse = keep(apart, 1 / jnp.where(apart, gaps, 1))
    dy = matmul(y, adjoint((beta_i * e - alpha_i * f) * inverse))
    return (y, x), (dy, matmul(x, (alpha_j * f - beta_j * e) * inverse))


@jax.custom_jvp
def eigenvalues(a: Array, b: Array) -> Array:
    """Simple, finite ones have derivatives. An infinite one has the derivative zero."""
    return quotients(*GGES(a, b, left=False, right=False)[4:])


@eigenvalues.defjvp
def _eigenvalues_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    units = [magnitude(m) for m in primals]
    a, b, da, db = map(over, (*primals, *tangents), units * 2)
    _, beta, y, x = eigensystem(*lax.stop_gradient(primals), left=True, right=True)
    y, x = _vectors(a, b, y, x)
    top, bottom, dtop, dbottom = (
        (y.conj() * matmul(as_complex(m), x)).sum(-2) for m in (a, b, da, db)
    )
    finite = beta != 0
    inverse = keep(finite, 1 / jnp.where(finite, bottom, 1))
    dw = times((dtop - top * inverse * dbottom) * inverse, (units[0] / units[1])[..., 0])
    return eigenvalues(*primals), dw
