"""The pseudoinverse and least squares from an SVD, with derivatives that do not go through it.

Singular vectors have no derivative where values repeat, but these functions do.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core import matrices
from jaxkernels._src.core.matrices import adjoint, keep
from jaxkernels._src.core.scaling import magnitude, over, power_of_two_below, times
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.tangents.linear_maps import solve_self_adjoint, varying_alike


class Truncation(NamedTuple):
    """A thin SVD whose values are split into those that are inverted and those that are dropped."""

    u: Array
    vh: Array
    divisors: Array  # Infinite for a dropped value.
    dropped: Array  # Zero for an inverted value.


def truncate(u: Array, s: Array, vh: Array, inverted: Array) -> Truncation:
    u, s, vh = lax.stop_gradient((u, s, vh))
    divisors = jnp.where(inverted, s, matrices.zero_or(inverted, jnp.inf, s.dtype))
    return Truncation(u, vh, divisors, keep(~inverted, s))


@jax.custom_jvp
def pseudoinverse(a: Array, svd: Truncation) -> Array:
    """Given the SVD of `a`. The derivative holds the number of inverted values fixed.

    `a` must be of size 1, which keeps the products in that derivative in range.
    """
    return matmul(over(adjoint(svd.vh), svd.divisors[..., None, :]), adjoint(svd.u))


def _constant_rank_tangent(a: Array, p: Array, da: Array) -> Array:
    """Golub and Pereyra's formula, ordered so that no product has the longer side twice."""
    if a.shape[-2] < a.shape[-1]:
        return adjoint(_constant_rank_tangent(adjoint(a), adjoint(p), adjoint(da)))
    inner = matmul(p, da)
    outside = adjoint(da) - matmul(matmul(adjoint(da), a), p)
    unseen = adjoint(inner) - matmul(matmul(p, a), adjoint(inner))
    return matmul(unseen - inner, p) + matmul(matmul(p, adjoint(p)), outside)


def _with_dropped_values(a: Array, p: Array, svd: Truncation, tangent: Array) -> Array:
    """Corrects that formula for dropped values that are not zero.

    With E = A - A P A, the true tangent Z solves Z - P Z^H E^H - E^H Z^H P = `tangent`.
    """
    a, p, svd, tangent = varying_alike(a, p, svd, tangent)

    def operator(z: Array) -> Array:
        eh, zh = adjoint(a - matmul(a, matmul(p, a))), adjoint(z)
        return z - matmul(matmul(p, zh), eh) - matmul(matmul(eh, zh), p)

    def solve(z: Array) -> Array:
        # Between the singular vectors, it couples only entries [i, j] and [j, i].
        ratios = svd.dropped[..., None, :] / svd.divisors[..., None]
        ratios += ratios.mT
        inner = matmul(matmul(svd.vh, z), svd.u)
        change = times(adjoint(inner) + times(inner, ratios), ratios / (1 - ratios * ratios))
        return z + matmul(matmul(adjoint(svd.vh), change), adjoint(svd.u))

    return solve_self_adjoint(operator, solve, tangent)


@pseudoinverse.defjvp
def _pseudoinverse_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    a, svd = primals
    p = pseudoinverse(a, svd)
    return p, _with_dropped_values(a, p, svd, _constant_rank_tangent(a, p, tangents[0]))


@jax.custom_jvp
def _apply(p: Array, svd: Truncation, b: Array, shrink: Array) -> Array:
    """p b shrink, one factor at a time, which is backward stable. Only derivatives use `p`."""
    # The norm of a long column can overflow where its entries and the solution do not.
    size = magnitude(b, (-2,))
    projected = matmul(adjoint(svd.u), times(b, 1 / size))
    x = matmul(adjoint(svd.vh), over(projected, svd.divisors[..., None]))
    # So can size * shrink, which is therefore applied in two parts.
    most = power_of_two_below(size * shrink)
    return times(times(x, most), size / most * shrink)


@_apply.defjvp
def _apply_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    (p, svd, b, shrink), (dp, _, db, _) = primals, tangents
    return _apply(p, svd, b, shrink), matmul(dp, times(b, shrink)) + matmul(p, times(db, shrink))


def least_squares(unit_a: Array, svd: Truncation, b: Array, shrink: Array) -> Array:
    """`pseudoinverse(a) @ b`, given `unit_a`, which is `a * shrink` and of size 1, and its SVD."""
    return _apply(pseudoinverse(unit_a, svd), svd, b, shrink)
