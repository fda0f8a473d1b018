"""Determinants, with derivatives that hold at any rank."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxkernels._src.core import matrices
from jaxkernels._src.core.matrices import indices, keep
from jaxkernels._src.core.problem import is_static
from jaxkernels._src.factory import derivatives
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.lu import GETRF, getrs
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.solve import INV
from jaxkernels._src.primitives.triangular import trsm


def _parity(pivots: Array, dtype: Any) -> Array:
    exchanges = (pivots != indices(pivots, -1)).sum(-1, dtype=jnp.int32)
    return (1 - 2 * (exchanges % 2)).astype(dtype)


def _sign_and_sizes(a: Array) -> tuple[Array, Array]:
    """The determinant's sign, and the moduli of the pivots."""
    lu, pivots, _ = GETRF(a)
    diagonal = matrices.diagonal(lu)
    return jnp.sign(diagonal).prod(-1) * _parity(pivots, a.dtype), jnp.abs(diagonal)


def _stock_slogdet(a: Array) -> list[Array]:
    sign, sizes = _sign_and_sizes(a)
    return [sign, jnp.log(sizes).sum(-1)]


def _stock_det(a: Array) -> list[Array]:
    sign, sizes = _sign_and_sizes(a)
    # Summing the exponents as integers keeps the result's error independent of its size.
    fractions, exponents = jnp.frexp(sizes)
    log = jnp.log2(2 * fractions).sum(-1)
    whole = keep(jnp.isfinite(log), jnp.round(log))
    size = jnp.ldexp(
        jnp.exp2(log - whole), (exponents - 1).sum(-1, dtype=jnp.int32) + whole.astype(jnp.int32)
    )
    return [sign * size.astype(a.dtype)]


DET = Kernel("jaxkernels_det", fallback=_stock_det)
SLOGDET = Kernel("jaxkernels_slogdet", fallback=_stock_slogdet)


def _trace_of_product(a: Array, b: Array) -> Array:
    return (a.mT * b).sum((-2, -1))


def _small_adjugate(a: Array) -> Array:
    """For orders up to 3. As polynomials, these have derivatives of every order at any rank."""
    n = a.shape[-1]
    if n <= 1:
        return jnp.ones_like(a)

    def shifted(rows: int, columns: int) -> Array:
        return jnp.roll(a.mT, (-rows, -columns), (-2, -1))

    if n == 2:
        return jnp.where(matrices.diagonal_offsets(a) == 0, shifted(1, 1), -a)
    return shifted(1, 1) * shifted(2, 2) - shifted(1, 2) * shifted(2, 1)


@jax.custom_jvp
def _adjugate(a: Array) -> Array:
    """det(a) inv(a), continued to singular matrices.

    With P A = L U, adj(A) = det(P) adj(U) L^-1 P. If U has zeros on its diagonal, the first at
    `first` and the last at `last`, adj(U) is the outer product of its two null vectors times the
    cofactor of U[last, first]. Otherwise both name the smallest pivot, which is cancelled between
    the determinant and the inverse, lest one underflow while the other overflows.
    """
    lu, pivots, _ = GETRF(a)
    diagonal = matrices.diagonal(lu)
    sizes, position = jnp.abs(diagonal), indices(diagonal, -1)
    singular = (sizes == 0).any(-1)[..., None, None]
    first = jax.lax.argmin(sizes, sizes.ndim - 1, jnp.int32)[..., None, None]
    last = keep(sizes == 0, position).max(-1)[..., None, None]
    last = jnp.where(singular, last, first)
    rows, columns, one = indices(lu, -2), indices(lu, -1), jnp.ones((), a.dtype)

    (cofactor,) = DET(jnp.where((rows == last) & (columns == first), one, matrices.triu(lu)))
    regular = jnp.where((rows == columns) & (lu == 0), one, lu)
    smallest = keep((rows == first) & (columns == first), regular).sum((-2, -1), keepdims=True)
    scaled_inverse = getrs(regular, pivots, matrices.identity_like(lu) * smallest)
    right_null = trsm(regular, (rows == first).astype(a.dtype), lower=False)
    left_null = keep(rows == last, scaled_inverse).sum(-2, keepdims=True)
    cofactor = (cofactor * _parity(pivots, a.dtype))[..., None, None]
    # Below rank n - 1 the null vectors mean nothing, and may have overflowed.
    outer = keep(cofactor != 0, right_null * left_null)
    return cofactor * jnp.where(singular, outer, scaled_inverse)


@_adjugate.defjvp
def _adjugate_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # Not finite at a singular matrix, where this formula has no meaning.
    (a,), (da,) = primals, tangents
    adjugate, (inverse, _) = _adjugate(a), INV(a)
    growth = _trace_of_product(inverse, da)[..., None, None]
    return adjugate, growth * adjugate - matmul(matmul(inverse, da), adjugate)


@derivatives.jvp(DET)
def _det_jvp(primals: Any, tangents: Any) -> Any:
    (a,), (da,) = primals, tangents
    n = a.shape[-1]
    adjugate = _small_adjugate(a) if is_static(n) and n <= 3 else _adjugate(a)
    return DET(a), [_trace_of_product(adjugate, da)]


@derivatives.jvp(SLOGDET)
def _slogdet_jvp(primals: Any, tangents: Any) -> Any:
    (a,), (da,) = primals, tangents
    sign, logabsdet = SLOGDET(a)
    dlog = _trace_of_product(INV(a)[0], da)
    dsign = sign * (dlog - dlog.real.astype(a.dtype)) if jnp.iscomplexobj(a) else None
    return [sign, logabsdet], [dsign, dlog.real]
