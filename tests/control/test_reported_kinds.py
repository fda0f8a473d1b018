"""Inputs of the kinds that have broken SciPy's and LAPACK's routines, drawn here."""

import numpy as np
import pytest
import scipy.linalg
from pencil_support import assert_generalized_schur

from jaxkernels.scipy import linalg
from support import assert_small, norm, seeded, to_numpy

pytestmark = [pytest.mark.usefixtures("unoptimized"), pytest.mark.any_jax]


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_qz_converges_on_sparse_pencils_of_signs_and_next_to_the_identity(dtype):
    rng = seeded(dtype)
    a, b = rng.integers(-1, 2, (2, 400, 3, 3)) * (rng.random((2, 400, 3, 3)) < 0.6) * 1.0
    a[:12], b[:12] = np.eye(3) + np.logspace(-1, -12, 12)[:, None, None] * a[:12], np.eye(3)
    a, b = a.astype(dtype), b.astype(dtype)
    assert_generalized_schur(a, b, *to_numpy(linalg.qz(a, b)))


@pytest.mark.parametrize(("name", "rest"), [("solve_continuous_are", 0), ("solve_discrete_are", 1)])
def test_a_mode_on_the_border_that_costs_and_cannot_be_reached(name, rest):
    """There is no solution, but the subspace gives a finite matrix."""
    rng = seeded(name)
    a, b = rng.integers(-2, 3, (200, 3, 3)) / 2, rng.integers(1, 3, (200, 3, 1)) * 1.0
    a[:, 0], b[:, 0] = [rest, 0, 0], 0
    assert np.isnan(getattr(linalg, name)(a, b, np.eye(3), np.eye(1))).all()


def test_the_stabilising_solution_is_not_the_least_one():
    """Without a cost on the state, doubling and value iteration stop at zero."""
    a, b, q, r = np.array([[[3.0]], [[0.5]]]), np.ones((1, 1)), np.zeros((1, 1)), np.ones((1, 1))
    np.testing.assert_allclose(linalg.solve_discrete_are(a, b, q, r).ravel(), [8, 0], atol=1e-13)
    x = linalg.solve_continuous_are(a - 1, b, q, r)
    np.testing.assert_allclose(x.ravel(), [4, 0], atol=1e-13)


def test_a_long_delay_line():
    n = 24
    x = linalg.solve_discrete_are(np.eye(n, k=1), np.eye(n)[:, -1:], np.eye(n), np.eye(1))
    np.testing.assert_allclose(x, np.diag(np.arange(1.0, n + 1)), atol=1e-12)


def test_a_complex_matrix_with_an_eigenvalue_on_the_cut():
    a = np.array([[0, 2j], [-2j, 0]])
    root = (np.eye(2) + a / 2 + 1j * (np.eye(2) - a / 2)) / 2**0.5
    np.testing.assert_allclose(linalg.fractional_matrix_power(a, 0.5), root, atol=1e-14)


def test_bands_wider_than_their_matrix():
    assert linalg.solve_banded((2, 3), np.arange(6.0)[:, None], np.array([6.0])).tolist() == [2]
    assert linalg.solveh_banded(np.full((3, 1), 4.0), np.ones((1, 2))).tolist() == [[0.25] * 2]
    w, v = linalg.eigh_tridiagonal(np.array([3.0]), np.ones(0), select="i", select_range=(0, 0))
    assert (w.tolist(), v.tolist()) == ([3], [[1]])


@pytest.mark.kernel
@pytest.mark.parametrize("scale", [1, 1e-30, 1e30])
def test_pivots_fall_on_kahans_matrix(scale):
    """Downdated norms cancel on it, and its columns' squares leave the range."""
    n = 40
    a = (np.eye(n) - 0.6 * np.triu(np.ones((n, n)), 1)) * 0.8 ** np.arange(n)[:, None]
    a = (np.stack([a, a.T, a + a.T]) * scale).astype("float32")
    q, r, order = to_numpy(linalg.qr(a, pivoting=True))
    permuted = np.take_along_axis(a, order[:, None], -1)
    assert_small(np.float64(q) @ r - permuted, norm(a), "float32", n)
    below = np.sqrt(np.cumsum(np.float64(r[:, ::-1]) ** 2, 1))[:, ::-1]
    assert (np.abs(np.diagonal(r, 0, 1, 2)) >= below.max(-1) * (1 - 1e-5)).all()


def test_balancing_returns_the_permutation_that_it_applied():
    """A cycle of three, which is not its own inverse."""
    a = np.triu(np.arange(1.0, 17).reshape(4, 4))[[2, 0, 1, 3]][:, [2, 0, 1, 3]]
    b, t = to_numpy(linalg.matrix_balance(a))
    assert (t @ b == a @ t).all() and (b == scipy.linalg.matrix_balance(a)[0]).all()
