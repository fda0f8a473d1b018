"""Band matrices in LAPACK's storage: entry [i, j] is in row `upper + i - j` of column j."""

from collections.abc import Iterable

import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core.matrices import indices, keep


def padded(x: Array, before: int, after: int, axis: int = -1) -> Array:
    """With zeros. A negative amount cuts."""
    padding = [(0, 0, 0)] * x.ndim
    padding[axis] = (before, after, 0)
    return lax.pad(x, jnp.zeros((), x.dtype), padding)


def shifted(x: Array, by: int, axis: int = -1) -> Array:
    """Moves the entries to higher indices, and fills with zeros."""
    return padded(x, by, -by, axis) if by else x


def skewed(band: Array, shifts: Iterable[int]) -> Array:
    """Shifts each row by its own amount."""
    return jnp.stack([shifted(band[..., r, :], by) for r, by in enumerate(shifts)], -2)


def by_rows(band: Array, upper: int) -> Array:
    """Puts each entry in the column of its row, which drops the corners."""
    return skewed(band, range(-upper, band.shape[-2] - upper))


def transposed(band: Array, upper: int) -> Array:
    return jnp.flip(by_rows(band, upper), -2)


def in_matrix(band: Array, upper: int) -> Array:
    """False in the two corners of the storage that stand for no entry."""
    rows = indices(band, -1) + indices(band, -2) - upper
    return (rows >= 0) & (rows < band.shape[-1])


def lower_form(band: Array, lower: bool) -> Array:
    """The lower band of a Hermitian matrix or of a Cholesky factor, with zeros in its corner."""
    return keep(in_matrix(band, 0), band) if lower else transposed(band, band.shape[-2] - 1).conj()


def times(band: Array, upper: int, x: Array) -> Array:
    """The product of the matrix with the columns of `x`."""
    rows = by_rows(band, upper)
    terms = [rows[..., r, :, None] * shifted(x, r - upper, -2) for r in range(band.shape[-2])]
    return sum(terms[1:], terms[0])


def adjoint_times(lower_band: Array, x: Array) -> Array:
    return times(transposed(lower_band, 0).conj(), lower_band.shape[-2] - 1, x)
