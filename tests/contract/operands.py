"""Makers of operands. Each takes a generator, a batch shape, an order and a dtype."""

import numpy as np

from support import adjoint, normal, positive_definite, well_conditioned


def _shaped(make, rows=0, columns=0):
    return lambda rng, batch, n, dtype: make(rng, (*batch, n + rows, n + columns), dtype)


def _separated(rng, shape, dtype):
    diagonal = np.eye(*shape[-2:]) * np.arange(1, shape[-1] + 1)
    return (normal(rng, shape, dtype) / 16 + diagonal).astype(dtype)


# Normal entries.
general, general_tall = _shaped(normal), _shaped(normal, rows=2)
general_wide = _shaped(normal, columns=2)
# Well conditioned, and with eigenvalues and singular values that are well apart.
square, tall = _shaped(_separated), _shaped(_separated, rows=1)
# Well conditioned, with rows that must be exchanged.
pivoted = _shaped(well_conditioned)
dense_definite = _shaped(positive_definite)


def unit_determinant(rng, batch, n, dtype):
    """Roughly."""
    return pivoted(rng, batch, n, dtype) / 4


def definite(rng, batch, n, dtype):
    a = square(rng, batch, n, dtype)
    return ((a + adjoint(a)) / 2).astype(dtype)


def right_of_zero(rng, batch, n, dtype):
    """Its eigenvalues are."""
    return general(rng, batch, n, dtype) + (n + 2) * np.eye(n, dtype=dtype)


def deficient(rng, batch, n, dtype):
    """Diagonal, with one zero."""
    return np.broadcast_to(np.diag(np.arange(n)), (*batch, n, n)).astype(dtype)


def triangular(rng, batch, n, dtype):
    return np.triu(square(rng, batch, n, dtype))


def columns(rng, batch, n, dtype):
    return normal(rng, (*batch, n, 2), dtype)


def longer_columns(rng, batch, n, dtype):
    return columns(rng, batch, n + 2, dtype)


def rows(rng, batch, n, dtype):
    return normal(rng, (*batch, 2, n), dtype)


def vector(rng, batch, n, dtype):
    return normal(rng, (*batch, n), dtype)


def pivots(rng, batch, n, dtype):
    return rng.integers(np.arange(n), max(n, 1), (*batch, n)).astype(np.int32)


def small(rng, batch, n, dtype):
    return rng.uniform(0.001, 0.002, batch).astype(np.finfo(dtype).dtype)


def of_order(order, make):
    return lambda rng, batch, n, dtype: make(rng, batch, order, dtype)


def real(make):
    return lambda *arguments: np.ascontiguousarray(make(*arguments).real)


def off_diagonal(rng, batch, n, dtype):
    return vector(rng, batch, max(n - 1, 0), dtype)


def large_vector(rng, batch, n, dtype):
    return vector(rng, batch, n, dtype) / 2 + 4


def short_vector(rng, batch, n, dtype):
    return vector(rng, batch, n, dtype) / 8


def band(diagonals, main):
    """Its row `main` dominates."""

    def make(rng, batch, n, dtype):
        ab = normal(rng, (*batch, diagonals, n), dtype) / 4
        ab[..., main, :] += 3
        return ab

    return make


def real_diagonal(rng, batch, n, dtype):
    """Above order 32, LAPACK's tridiagonal form keeps the imaginary part of one diagonal entry."""
    a = general(rng, batch, n, dtype)
    return np.where(np.eye(n, dtype=bool), a.real, a)


def indefinite(rng, batch, n, dtype):
    """Well conditioned, with a small diagonal that makes pivots of order 2 necessary."""
    partner = np.eye(n)[::-1]
    a = general(rng, batch, n, dtype) / 16 + partner * np.arange(1, n + 1)
    return (a + adjoint(a)).astype(dtype)
