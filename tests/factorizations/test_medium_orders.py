"""Real matrices that the Host factors one at a time: rows in the lanes, and LAPACK beyond."""

import jax
import numpy as np
import pytest
import scipy.linalg

import support
from jaxkernels import linalg
from jaxkernels.scipy import linalg as scipy_linalg
from support import (
    assert_small,
    assert_solves,
    norm,
    normal,
    positive_definite,
    seeded,
    to_numpy,
    tolerance,
    well_conditioned,
    wide,
)

pytestmark = [
    pytest.mark.kernel,
    pytest.mark.unfused,
    pytest.mark.usefixtures("unoptimized"),
    pytest.mark.skipif(support.on_gpu() or support.EMULATING, reason="these are the Host's sizes"),
    pytest.mark.parametrize("dtype", ["float32", "float64"]),
]

# Every remainder by the widest vector, and both sides of the last crossover.
each_order = pytest.mark.parametrize("n", [*range(49, 65), 21, 130, 256, 257])


@each_order
def test_the_lu_family(n, dtype):
    rng = seeded(n)
    a, b = normal(rng, (2, n, n), dtype), normal(rng, (2, n, n - n % 3 * (n // 2)), dtype)
    a[1] = rng.permutation(well_conditioned(rng, (n, n), dtype))

    def family(a, b):
        return scipy_linalg.lu_factor(a), linalg.solve(a, b), linalg.inv(a), linalg.slogdet(a)

    (lu, pivots), x, inverse, (sign, log) = to_numpy(jax.jit(family)(a, b))
    assert np.abs(np.tril(lu, -1)).max() <= 1
    assert_solves(a, x, b)
    assert_solves(a, inverse, np.eye(n))
    for member in range(2):
        solved = scipy.linalg.lu_solve((lu[member], pivots[member]), b[member])
        assert_solves(a[member], solved, b[member])
    expected = np.linalg.slogdet(wide(a[1]))
    np.testing.assert_allclose([sign[1], log[1]], expected, rtol=tolerance(dtype, 1))


@pytest.mark.parametrize("n", [33, 80, 101])
def test_ties_between_pivots_go_to_the_first_row_after_earlier_exchanges(n, dtype):
    # Each row is a run of ones, so elimination leaves nothing but 0, 1 and -1.
    rng = seeded(n)
    starts = rng.integers(np.arange(n) + 1, size=(2, n))[..., None]
    runs = np.tril(np.arange(n) >= starts) * rng.choice([-1, 1], (2, n, 1))
    a = rng.permutation(runs, axis=1).astype(dtype)
    lu, pivots = to_numpy(jax.jit(scipy_linalg.lu_factor)(a))
    for member in range(2):
        expected_lu, expected_pivots = scipy.linalg.lu_factor(a[member])
        np.testing.assert_array_equal(pivots[member], expected_pivots)
        np.testing.assert_array_equal(lu[member], expected_lu)


@pytest.mark.parametrize("n", [47, 64, 80, 96, 127])
def test_a_full_batch_gives_each_member_its_own_result(n, dtype):
    rng = seeded(n)
    a, b = normal(rng, (19, n, n), dtype), normal(rng, (19, n, 1), dtype)
    a[::2] = definite = positive_definite(rng, (10, n, n), dtype)

    def family(a, b, definite):
        return linalg.solve(a, b), linalg.inv(a), linalg.cholesky(definite), linalg.slogdet(a)

    x, inverse, factor, (sign, log) = results = to_numpy(jax.jit(family)(a, b, definite))
    assert_solves(a, x, b)
    assert_solves(a, inverse, np.eye(n))
    assert_small(wide(factor) @ wide(factor).mT - definite, norm(definite), dtype, n)
    expected = np.linalg.slogdet(wide(a))
    np.testing.assert_array_equal(sign, expected[0])
    np.testing.assert_allclose(log[::2], expected[1][::2], rtol=tolerance(dtype, n))
    backwards = to_numpy(jax.jit(family)(a[::-1], b[::-1], definite[::-1]))
    for one, other in zip(*map(jax.tree.leaves, (results, backwards)), strict=True):
        np.testing.assert_array_equal(one, other[::-1])


@each_order
def test_cholesky_of_either_triangle_and_of_their_mean(n, dtype):
    rng = seeded(n)
    a = positive_definite(rng, (2, n, n), dtype)
    skew, below = normal(rng, (n, n), dtype) / n, np.tri(n, dtype=bool)

    def factors(lower, upper, both):
        upper = scipy_linalg.cholesky(upper).mT
        return scipy_linalg.cholesky(lower, lower=True), upper, linalg.cholesky(both)

    given = np.where(below, a, np.nan), np.where(below.T, a, np.nan), a + (skew - skew.T)
    for factor in map(wide, jax.jit(factors)(*given)):
        assert not np.triu(factor, 1).any()
        assert_small(factor @ factor.mT - a, norm(a), dtype, n)


@pytest.mark.parametrize("n", [133, 257])
def test_a_bad_member_leaves_nothing_behind_for_the_next(n, dtype):
    a, b = (
        np.tile(positive_definite(seeded(n), (n, n), dtype), (9, 1, 1)),
        np.ones((9, n, 1), dtype),
    )
    a[1, -1, -2] = np.nan
    a[3, 100], a[3, :, 100] = 0, 0
    a[5, 1, 0] = np.inf
    b[7, -1] = np.nan
    for (result, status), last in (linalg.cholesky_ex(a), 0), (linalg.solve_ex(a, b), -1):
        assert status.tolist() == [0, -1, 0, 101, 0, -1, 0, last, 0]
        assert np.isfinite(result[0]).all() and (result[::2] == result[:1]).all()
