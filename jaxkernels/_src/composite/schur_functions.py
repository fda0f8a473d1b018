"""Roots, powers, the logarithm and Sylvester's equation, through complex Schur forms.

A Schur form has no derivative. It serves only to solve equations, and derivatives of every order
come from those equations, which hold whether or not eigenvalues repeat.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxkernels._src.core import matrices
from jaxkernels._src.core.matrices import adjoint, keep, nan_unless
from jaxkernels._src.core.scaling import magnitude, over, times
from jaxkernels._src.primitives.exponential import EXPM, EXPM_FRECHET, block_triangular, corner_of
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.schur import GEES
from jaxkernels._src.primitives.solve import INV
from jaxkernels._src.primitives.tangents.linear_maps import varying_alike
from jaxkernels._src.primitives.triangular_functions import TRLOG, TRSQRT, TRSYL


class Schur(NamedTuple):
    """The matrices z t z^H."""

    t: Array
    z: Array

    def assemble(self) -> Array:
        return matmul(matmul(self.z, self.t), adjoint(self.z))

    def adjoint(self) -> "Schur":
        """Reversing the basis makes the form upper triangular again."""
        return Schur(jnp.flip(adjoint(self.t), (-2, -1)), jnp.flip(self.z, -1))


def as_complex(a: Array) -> Array:
    return a.astype(np.promote_types(a.dtype, np.complex64))


def _split_blocks(t: Array, z: Array) -> Schur:
    """`rsf2csf` in real arithmetic, which blocks in standard form allow.

    With b c < 0, [[p, iq], [iq, p]] makes [[a, b], [c, a]] triangular if p^2 is to q^2 as
    |b| is to |c|, and q has the sign of b.
    """
    offsets = matrices.diagonal_offsets(t)
    a, b, c = (keep(offsets == k, x).sum(-1) for k, x in ((0, t), (1, t), (1, t.mT)))
    first = jnp.abs(c) > 2 * float(jnp.finfo(t.dtype).eps) * jnp.abs(a)
    second = jnp.roll(first, 1, -1)
    total = jnp.where(first, jnp.abs(b) / 2 + jnp.abs(c) / 2, 1)
    p = jnp.where(first, jnp.sqrt(jnp.abs(b) / 2) / jnp.sqrt(total), 1)
    q = keep(first, jnp.copysign(jnp.sqrt(jnp.abs(c) / 2) / jnp.sqrt(total), b))
    p, q = (jnp.where(second, jnp.roll(x, 1, -1), x)[..., None, :] for x in (p, q))
    p, q, first = lax.optimization_barrier((p, q, first))  # Or XLA recomputes them for each entry.

    def partners(x: Array) -> Array:
        """Exchanges the two columns of each block. The others do not matter, as q is 0 there."""
        return jnp.where(first[..., None, :], jnp.roll(x, -1, -1), jnp.roll(x, 1, -1))

    re, im = t * p, partners(t) * q
    re, im = re.mT * p + partners(im.mT) * q, im.mT * p - partners(re.mT) * q
    return Schur(matrices.triu(lax.complex(re, im).mT), lax.complex(z * p, partners(z) * q))


def complex_schur(a: Array) -> Schur:
    # Through the real form, real eigenvalues stay real, and so on one side of the branch cut.
    t, z, _ = GEES(lax.stop_gradient(a), vectors=True)
    return Schur(t, z) if jnp.iscomplexobj(a) else _split_blocks(t, z)


def in_bases(solve: Callable[[Array], Array], left: Array, right: Array, c: Array) -> Array:
    x = solve(matmul(matmul(adjoint(left), as_complex(c)), right))
    x = matmul(matmul(left, x), adjoint(right))
    return x if jnp.iscomplexobj(c) else x.real


def solve_with_forms(a: Array, b: Array, c: Array, left: Schur, right: Schur) -> Array:
    def solve(first: Schur, second: Schur, y: Array) -> Array:
        return in_bases(lambda f: TRSYL(first.t, second.t, f)[0], first.z, second.z, y)

    return lax.custom_linear_solve(
        lambda x: matmul(a, x) + matmul(x, b),
        c,
        lambda _, y: solve(left, right, y),
        lambda _, y: solve(right, left, y.mT).mT,
    )


def sylvester(a: Array, b: Array, c: Array, tol: Any) -> Array:
    """Solves a x + x b = c, or gives NaN if an eigenvalue of a is within `tol` of one of -b."""
    rank = max(a.ndim, b.ndim, c.ndim)
    a, b, c = (lax.expand_dims(x, range(rank - x.ndim)) for x in (a, b, c))
    left, right = complex_schur(a), complex_schur(b)
    sums = matrices.diagonal(left.t)[..., :, None] + matrices.diagonal(right.t)[..., None, :]
    apart = ~(jnp.abs(sums) < jnp.asarray(tol).astype(sums.real.dtype)).any((-2, -1))
    # As a factor, the NaN reaches derivatives too, and gives c the whole batch shape.
    factor = nan_unless(apart, jnp.ones_like(sums.real))
    return solve_with_forms(*varying_alike(a, b, times(c, factor), left, right))


def _is_singular(a: Array) -> Array:
    """Whether rounding the entries of `a` could account for its whole determinant.

    The Schur form cannot tell: it turns a zero eigenvalue into a small one. This test ignores the
    scales of rows and columns, so a triangular or graded matrix is not singular by it.
    """
    a = lax.stop_gradient(a)
    inverse, status = INV(a)
    condition = keep(a != 0, jnp.abs(a) * jnp.abs(inverse.mT)).sum((-2, -1))
    limit = jnp.sqrt(jnp.asarray(a.shape[-1], condition.dtype)) / 4 / float(jnp.finfo(a.dtype).eps)
    return ~_is_triangular(a) & ((status != 0) | (condition > limit))


def _is_triangular(a: Array) -> Array:
    offsets = matrices.diagonal_offsets(a)
    return ((a == 0) | (offsets >= 0)).all((-2, -1)) | ((a == 0) | (offsets <= 0)).all((-2, -1))


@jax.custom_jvp
def _root(a: Array, form_of_root: Schur) -> Array:
    return form_of_root.assemble()


@_root.defjvp
def _root_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    x, form = _root(*primals), primals[1]
    return x, solve_with_forms(x, x, as_complex(tangents[0]), form, form)


def square_root(a: Array) -> Array:
    t, z = complex_schur(a)
    (r,) = TRSQRT(t)
    # Rounding splits a defective zero eigenvalue, and leaves a matrix with a huge root.
    growth = magnitude(r) / jnp.sqrt(magnitude(t))
    huge = growth[..., 0, 0] > float(jnp.finfo(a.dtype).eps) ** (-1 / 6)
    # The others are not inverted, as a singular one would alarm `checkify` and `debug_infs`.
    suspects = jnp.where(huge[..., None, None], a, matrices.identity_like(a))
    return _root(a, Schur(nan_unless(~_is_singular(suspects), r), z))


@jax.custom_jvp
def _logarithm(a: Array, form: Schur) -> Array:
    return Schur(TRLOG(form.t)[0], form.z).assemble()


@_logarithm.defjvp
def _logarithm_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    x, (t, z) = _logarithm(*primals), primals[1]

    def triangular_derivative(e: Array) -> Array:
        # A corner that is small beside t calls for no more roots than t does.
        size, unit = magnitude(t), magnitude(e)
        (block,) = TRLOG(block_triangular(over(t, size), over(e, unit) / 1024))
        return times(over(corner_of(block) * 1024, size), unit)

    def derivative(e: Array) -> Array:
        return in_bases(triangular_derivative, z, z, e)

    return x, lax.custom_linear_solve(
        lambda dx: EXPM_FRECHET(x, dx)[0],
        as_complex(tangents[0]),
        lambda _, e: derivative(e),
        lambda _, e: derivative(e.mT).mT,
    )


def logarithm(a: Array) -> Array:
    t, z = complex_schur(a)
    return _logarithm(a, Schur(nan_unless(~_is_singular(a), t), z))


def fractional_power(a: Array, exponent: float) -> Array:
    """exp(exponent log a), for an exponent between -1 and 1."""
    # A large logarithm would bring a large rounding error, so the scale is taken out first.
    t, z = complex_schur(a)
    unit = magnitude(matrices.diagonal(t)[..., None])
    form = Schur(nan_unless(~_is_singular(over(a, unit)), over(t, unit)), z)
    rounded = float(np.asarray(exponent, unit.dtype))
    factor = unit**rounded * unit ** (exponent - rounded)
    return times(_power(exponent, over(a, unit), form), factor)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _power(exponent: float, a: Array, form: Schur) -> Array:
    return Schur(EXPM(TRLOG(form.t)[0] * exponent)[0], form.z).assemble()


@_power.defjvp
def _power_jvp(exponent: float, primals: Any, tangents: Any) -> tuple[Array, Array]:
    log, dlog = _logarithm_jvp(primals, tangents)
    return _power(exponent, *primals), EXPM_FRECHET(log * exponent, dlog * exponent)[0]
