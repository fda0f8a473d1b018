"""Tangents of the eigenvalues and eigenvectors of general matrices.

A simple eigenvalue with vectors y and v moves by y^H dA v / y^H v, and v solves
(w - A) dv = dA v - v dw. No other pair appears in these, so derivatives of any order follow.
"""

import functools

import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core.matrices import adjoint, diagonal_offsets, indices, keep
from jaxkernels._src.core.scaling import magnitude, over, times
from jaxkernels._src.factory.derivatives import Tangent
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.solve import INV
from jaxkernels._src.primitives.tangents.nonsmooth import (
    first_order_unless,
    frozen_unless,
    infinite_unless,
)

# Values are tied if this many roundings of the matrix's entries could close their gap.
_TIE_ROUNDINGS = 16


def _dots(x: Array, y: Array) -> Array:
    """Of each column of `x` with that of `y`, unconjugated, of shape (..., 1, n)."""
    return (x * y).sum(-2, keepdims=True)


def _largest(a: Array) -> Array:
    return jnp.abs(a).max((-2, -1), keepdims=True, initial=0)


def _reciprocal(z: Array) -> Array:
    size = jnp.abs(z)
    return times(over(z.conj(), size), 1 / size)  # XLA would merge two divisions into a square.


def _undefined_unless(defined: Array, tangent: Array, da: Array) -> Array:
    """Infinite where `defined` is false, even if the formula for `tangent` gave zero there."""
    # Uneven weights make the sum nonzero for every `da` but zero or a contrived one.
    rows, columns = (indices(da, axis).astype(da.real.dtype) for axis in (-2, -1))
    probe = over(da, 1 + rows * 2**0.5 + columns * 3**0.5).sum((-2, -1), keepdims=True)
    return infinite_unless(defined, jnp.where(defined, tangent, probe * (1 + 0.37j)))


def _keep_normalised(v: Array, dv: Array) -> Array:
    """Adds the multiple of each vector that keeps its norm 1 and its largest entry real."""
    if v.shape[-2] == 0:
        return dv
    # Among entries of equal size, the one that was made real is exactly so.
    fixed = lax.stop_gradient(v)
    size = jnp.abs(fixed.real)
    pivot = jnp.where(fixed.imag == 0, 2 * size, size).argmax(-2, keepdims=True).astype(jnp.int32)
    at_pivot = indices(v, -2) == pivot
    turn = keep(at_pivot, dv.imag).sum(-2, keepdims=True)
    turn /= keep(at_pivot, v.real).sum(-2, keepdims=True)
    return dv - v * lax.complex(_dots(v.conj(), dv).real, turn)


class Eigensystem:
    """Matrices with their values and both sets of unit vectors, and what is smooth among them.

    Masks have shape (..., 1, n) for eigenvalues, and (..., 1, 1) for matrices.
    """

    def __init__(self, a: Array, w: Array, vl: Array, vr: Array) -> None:
        self._a, self._w, self._vl, self._vr = a.astype(w.dtype), w[..., None, :], vl, vr
        a, w, vl, vr = lax.stop_gradient((a, self._w, vl, vr))
        limits = jnp.finfo(w.dtype)
        self._eps = float(limits.eps)

        # Bounding each entry's rounding apart makes this blind to a diagonal similarity.
        overlap, size = jnp.abs(_dots(vl.conj(), vr)), magnitude(a)
        reach = _dots(jnp.abs(vl), matmul(jnp.abs(over(a, size)), jnp.abs(vr)))
        noise = _TIE_ROUNDINGS * self._eps * reach / jnp.maximum(overlap, limits.tiny)
        self._tied = ~(jnp.abs(w - w.mT) / size > jnp.minimum(noise, noise.mT))
        others = self._tied & (diagonal_offsets(a) != 0)
        self._simple = ~others.any(-2, keepdims=True) & (overlap >= limits.tiny)

        # Within a tie the left vectors are not dual to the right ones; the inverse's rows are.
        self._inverse = INV(vr)[0]
        self._well_conditioned = _largest(self._inverse) < self._eps**-0.5

    @functools.cached_property
    def _diagonalised(self) -> Array:
        """Whether the vectors are a basis that is accurate enough to solve equations in."""
        a, w, vr = lax.stop_gradient((self._a, self._w, self._vr))
        size = magnitude(a)
        misfit = _largest(matmul(vr * over(w, size), self._inverse) - over(a, size))
        distinct = self._simple.all(-1, keepdims=True)
        return self._well_conditioned | (distinct & (misfit < self._eps ** (1 / 3)))

    def tangents(self, da: Array, left: bool, right: bool) -> tuple[Array, Tangent, Tangent]:
        """Those of the values, the left vectors and the right ones."""
        a, simple, da = self._a, self._simple, da.astype(self._a.dtype)
        w, vl, vr = (frozen_unless(simple, x) for x in (self._w, self._vl, self._vr))
        duals = jnp.where(
            simple,
            vl.conj() * _reciprocal(jnp.where(simple, _dots(vl.conj(), vr), 1)),
            keep(self._well_conditioned, self._inverse.mT),
        )
        moved = matmul(da, vr)
        change = _dots(duals, moved)
        dw = first_order_unless(simple, change, a)
        dw = _undefined_unless(simple | self._well_conditioned, dw, da)[..., 0, :]
        if not (left or right):
            return dw, None, None

        defined = simple & self._diagonalised
        basis, inverse = lax.stop_gradient(vr), keep(self._diagonalised, self._inverse)
        dvl = dvr = None
        if left:  # These are the right vectors of the adjoint.
            forcing = matmul(adjoint(da), vl) - vl * change.conj()
            dvl = self._solve(adjoint(a), w.conj(), adjoint(inverse), adjoint(basis), forcing)
            dvl = _undefined_unless(defined, _keep_normalised(vl, dvl), da)
        if right:
            dvr = self._solve(a, w, basis, inverse, moved - vr * change)
            dvr = _undefined_unless(defined, _keep_normalised(vr, dvr), da)
        return dw, dvl, dvr

    def _solve(self, a: Array, w: Array, basis: Array, inverse: Array, b: Array) -> Array:
        """Solves (w[j] - a) x[:, j] = b[:, j], where a is basis diag(w) inverse.

        A term of rank one removes each equation's singularity. It can be held fixed, since it
        only decides the solution's part along the eigenvector, which normalising replaces.
        """
        fixed = lax.stop_gradient(w)
        size = magnitude(fixed)
        weights = _reciprocal(jnp.where(self._tied, size.astype(w.dtype), fixed - fixed.mT))
        return lax.custom_linear_solve(
            lambda x: x * w - matmul(a, x) + times(basis * _dots(inverse.mT, x), size),
            b,
            lambda _, x: matmul(basis, matmul(inverse, x) * weights),
            lambda _, x: matmul(inverse.mT, matmul(basis.mT, x) * weights),
        )
