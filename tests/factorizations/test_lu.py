import jax
import numpy as np
import pytest
import scipy.linalg

import support
from jaxkernels import linalg
from jaxkernels.lax import linalg as lax_linalg
from jaxkernels.scipy import linalg as scipy_linalg
from support import (
    assert_small,
    assert_solves,
    batch_size,
    both_ways,
    each_dtype,
    each_order,
    each_size_class,
    families,
    norm,
    normal,
    seeded,
    tolerance,
    well_conditioned,
    wide,
)
from support.contract import assert_members_independent

pytestmark = pytest.mark.kernel


def assert_factors(a, lu, permutation):
    m, k = a.shape[-2], min(a.shape[-2:])
    lower, upper = np.tril(wide(lu), -1)[..., :k] + np.eye(m, k), np.triu(wide(lu))[..., :k, :]
    permuted = np.take_along_axis(a, permutation[..., None], -2)
    assert_small(lower @ upper - permuted, norm(a), a.dtype, k)
    assert np.abs(lower).max() <= (np.sqrt(2) if a.dtype.kind == "c" else 1) + 1e-6


@jax.jit
def everything(a, b):
    return lax_linalg.lu(a), linalg.solve(a, b), linalg.inv(a)


@each_dtype
@each_order
def test_backward_error_on_hard_families(n, dtype):
    rng = seeded(n)
    a, scales = families.at_every_scale(families.hard(rng, n, dtype).values(), dtype)
    b = (normal(rng, (len(a), n, 1), dtype) * scales).astype(dtype)
    # Only a matrix that is singular to working precision may give a non-finite solution.
    regular = np.linalg.cond(wide(a) / scales) < 0.1 / np.finfo(dtype).eps
    for (lu, _, permutation), x, inverse in both_ways(everything, a, b):
        assert_factors(a, lu, permutation)
        judged = regular | (np.isfinite(x).all((1, 2)) & (scales[:, 0, 0] == 1))
        assert_solves(a[judged], x[judged], b[judged])
        assert_solves(a[regular], inverse[regular], np.eye(n))


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize(
    "shape", [(1, 5), (4, 1), (3, 4), (53, 5), (9, 70), (21, 58), (128, 100), (256, 32), (140, 150)]
)
def test_rectangular(shape, dtype):
    a = normal(seeded(shape), (batch_size(max(shape)), *shape), dtype)
    for lu, _, permutation in both_ways(lax_linalg.lu, a):
        assert_factors(a, lu, permutation)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("n", [4, 7, 16, 40, 131])
def test_pivots_are_lapacks_even_in_ties(n, dtype):
    if support.on_gpu() and n > 128 and dtype == "complex128":
        pytest.skip("stock JAX serves this size, and on a GPU it pivots by modulus")
    rng = seeded(n)
    # In a product of a permutation and such factors the arithmetic is exact, so ties stay ties.
    lower = np.tril(
        rng.integers(-1, 2, (5, n, n)) * (rng.random((5, n, n)) < 1.5 / n), -1
    ) + np.eye(n)
    tied = np.stack([member[rng.permutation(n)] for member in lower])
    a = np.concatenate([tied, normal(rng, (5, n, n), dtype)])
    expected = np.stack([scipy.linalg.lu_factor(member)[1] for member in a])
    for _, pivots in both_ways(scipy_linalg.lu_factor, a):
        np.testing.assert_array_equal(pivots, expected)


@pytest.mark.parametrize(
    ("a", "lu", "pivots"),
    [
        ([[0.0, 1], [0, 2]], [[0, 1], [0, 2]], [0, 1]),
        ([[1.0, 2], [-1, 3]], [[1, 2], [-1, 5]], [0, 1]),
        ([[3, 1], [2 + 2j, 1]], [[2 + 2j, 1], [0.75 - 0.75j, 0.25 + 0.75j]], [1, 1]),
    ],
)
def test_known_pivots(a, lu, pivots):
    for actual, chosen in both_ways(scipy_linalg.lu_factor, np.array([a] * 5)):
        np.testing.assert_allclose(actual, [lu] * 5)
        assert chosen.tolist() == [pivots] * 5


def test_pivots_to_permutation():
    pivots = np.int32([[2, 2, 2], [3, -1, 2**31 - 1], [4, 0, 1]])
    expected = [[2, 0, 1, 3], [3, 1, 2, 0], [1, 2, 0, 3]]
    assert lax_linalg.lu_pivots_to_permutation(pivots, 4).tolist() == expected


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(
    ("n", "k"), [(2, 2), (4, 30), (7, 5), (16, 33), (40, 40), (100, 27), (131, 20)]
)
def test_several_right_hand_sides(n, k, dtype):
    rng = seeded(n)
    a, b = (
        well_conditioned(rng, (batch_size(n), n, n), dtype),
        normal(rng, (batch_size(n), n, k), dtype),
    )
    for x in both_ways(linalg.solve, a, b):
        assert_solves(a, x, b)


@each_dtype
@pytest.mark.parametrize("n", [1, 2, 3, 4, 7, 16, 40, 128, 131])
def test_determinants(n, dtype):
    a, scales = families.at_every_scale(well_conditioned(seeded(n), (7, n, n), dtype) / 4, dtype)
    sign, log = np.linalg.slogdet(wide(a) / scales)
    plain, tol = scales[:, 0, 0] == 1, tolerance(dtype, n)
    for det, result in both_ways(jax.jit(lambda a: (linalg.det(a), linalg.slogdet(a))), a):
        np.testing.assert_allclose(det[plain], (sign * np.exp(log))[plain], rtol=tol)
        np.testing.assert_allclose(result.sign, sign, atol=tol)
        expected = log + n * np.log(scales[:, 0, 0])
        np.testing.assert_allclose(result.logabsdet, expected, rtol=tolerance(dtype, 1), atol=tol)


@each_dtype
@pytest.mark.parametrize("n", [1, 2, 3, 4])
def test_determinants_of_a_batch_that_ends_within_a_block(n, dtype):
    a = well_conditioned(seeded(n), (647, n, n), dtype)
    np.testing.assert_allclose(linalg.det(a), np.linalg.det(wide(a)), rtol=tolerance(dtype, n))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@each_size_class
def test_determinant_at_the_edges_of_the_range(n, dtype):
    diagonals = [
        [1e25, 1e25, 1e-25],
        [1e-25, 1e-25, 1e25],
        [3e38, 1, -1],
        [1e30, 1e30, 1],
        [1e-30, 1e-30, 1],
        [1, 0, 1],
    ]
    a = np.stack([np.diag(d + [1] * (n - 3)) for d in diagonals] + [np.eye(n)]).astype(dtype)
    a[-1, :2, :2] = [[0, 1], [np.nan, 1]]
    for det in both_ways(linalg.det, a):
        np.testing.assert_allclose(det.real, [1e25, 1e-25, -3e38, np.inf, 0, 0, np.nan], rtol=1e-5)
    for sign, log in both_ways(linalg.slogdet, a):
        np.testing.assert_allclose(sign.real, [1, 1, -1, 1, 1, 0, np.nan], rtol=1e-6)
        np.testing.assert_allclose(
            log[3:], [60 * np.log(10), -60 * np.log(10), -np.inf, np.nan], rtol=1e-6
        )


@pytest.mark.parametrize("n", [2, 7, 40, 131])
@pytest.mark.parametrize(
    ("dtype", "scale"), [("float32", 1e38), ("complex64", 1e25 + 1e25j), ("complex64", 1e38j)]
)
def test_huge_pivots(n, dtype, scale):
    if support.EMULATING and n > 128:
        pytest.skip("stock JAX serves this size, and only on a GPU does it keep subnormals")
    a = np.tile(np.eye(n), (5, 1, 1))
    a[:, 1, 0] = 0.5
    a = (a * scale).astype(dtype)
    for solve in linalg.solve, lambda a, b: scipy_linalg.solve_triangular(a, b, lower=True):
        for x in both_ways(solve, a, a[..., :1]):
            np.testing.assert_allclose(x, np.tile(np.eye(n, 1), (5, 1, 1)), atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@each_size_class
def test_bad_members_have_a_status(n, dtype):
    rng = seeded(n)
    a, b = well_conditioned(rng, (9, n, n), dtype), normal(rng, (9, n, 2), dtype)
    a[1, :, 0] = a[3, :, n - 1] = 0
    a[4, n - 1, 0], a[6, 0, 1], b[7, 1, 0] = np.nan, np.inf, np.nan
    good = [0, 2, 5, 8]
    for x, status in both_ways(linalg.solve_ex, a, b):
        assert status.tolist() == [0, 1, 0, n, -1, 0, -1, -1, 0]
        assert not np.isfinite(x[[1, 3, 4, 7]]).all((1, 2)).any()
        assert_solves(a[good], x[good], b[good])
        assert_solves(a[7], x[7, :, 1:], b[7, :, 1:])
    for inverse, status in both_ways(linalg.inv_ex, a):
        assert status.tolist() == [0, 1, 0, n, -1, 0, -1, 0, 0]
        assert not np.isfinite(inverse[[1, 3, 4]]).all((1, 2)).any()


@pytest.mark.parametrize("n", [2, 7, 23])
def test_a_repeated_row_is_exactly_singular(n):
    a = normal(seeded(n), (37, n, n), "float32")
    a[:, -1] = a[:, 0]
    assert not np.any(linalg.det(a))


@pytest.mark.parametrize("n", [3, 7, 40])
def test_members_are_independent(n):
    rng = seeded(n)
    a, b = normal(rng, (21, n, n), "float32"), normal(rng, (21, n, 1), "float32")
    assert_members_independent(jax.jit(lambda a, b: (everything(a, b), linalg.slogdet(a))), a, b)
