import numpy as np
import pytest

from jaxkernels import linalg
from jaxkernels.scipy import linalg as scipy_linalg
from support import (
    adjoint,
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
    positive_definite,
    seeded,
    wide,
)
from support.contract import assert_members_independent

pytestmark = pytest.mark.kernel


@each_dtype
@each_order
def test_backward_error_on_hard_families(n, dtype):
    grams = [wide(a) @ adjoint(wide(a)) for a in families.hard(seeded(n), n, dtype).values()]
    shift = 4 * n * np.finfo(dtype).eps * np.eye(n)  # Just enough to be safely definite.
    a, _ = families.at_every_scale([g / max(norm(g), 1) + shift for g in grams], dtype)
    for factor, status in both_ways(linalg.cholesky_ex, a):
        assert factor.dtype == dtype and status.dtype == np.int32 and not status.any()
        assert not np.triu(factor, 1).any()
        assert_small(wide(factor) @ adjoint(wide(factor)) - a, norm(a), dtype, n)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("n", [3, 7, 20, 40, 128, 131])
def test_only_one_triangle_is_read(n, lower, dtype):
    rng = seeded(n)
    a, b = (
        positive_definite(rng, (batch_size(n), n, n), dtype),
        normal(rng, (batch_size(n), n, 2), dtype),
    )
    read = np.tri(n, dtype=bool) if lower else np.tri(n, dtype=bool).T
    for factor in both_ways(lambda a: scipy_linalg.cholesky(a, lower), np.where(read, a, np.nan)):
        left = wide(factor) if lower else adjoint(wide(factor))
        assert_small(left @ adjoint(left) - a, norm(a), dtype, n)
    masked = np.where(read, factor, np.nan)
    for x in both_ways(lambda c, b: scipy_linalg.cho_solve((c, lower), b), masked, b):
        assert_solves(a, x, b)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@each_size_class
def test_bad_members_are_nan_with_a_status(n, dtype):
    a = positive_definite(seeded(n), (9, n, n), dtype)
    a[1, 0, 0] = 0
    a[3, n - 1, n - 1] = -1
    a[4, n // 2, n // 2] = -1
    a[6, 0, n - 1] = np.nan
    a[7, 1, 1] = np.inf
    for factor, status in both_ways(linalg.cholesky_ex, a):
        assert status.tolist() == [0, 1, 0, n, n // 2 + 1, 0, -1, -1, 0]
        assert np.array_equal(
            np.isnan(factor), (status != 0)[:, None, None] & np.tri(n, dtype=bool)
        )


@pytest.mark.parametrize("n", [3, 7, 40])
def test_members_are_independent(n):
    assert_members_independent(
        linalg.cholesky_ex, positive_definite(seeded(n), (21, n, n), "float32")
    )


@pytest.mark.parametrize("n", [2, 7, 131])
def test_symmetrising_near_the_largest_float(n):
    a = (np.eye(n) * 1e38 + 2e38).astype(np.float32)
    factor = wide(linalg.cholesky(a))
    assert_small(factor @ factor.T - a, norm(a), "float32", n)


def test_which_functions_symmetrise():
    a = np.array([[2.0, 0], [1, 2]])
    np.testing.assert_allclose(linalg.cholesky(a), np.linalg.cholesky((a + a.T) / 2))
    np.testing.assert_allclose(linalg.cholesky(a, upper=True), np.linalg.cholesky((a + a.T) / 2).T)
    np.testing.assert_allclose(
        linalg.cholesky(a, upper=True, symmetrize_input=False), np.linalg.cholesky(a).T
    )
    np.testing.assert_allclose(scipy_linalg.cholesky(a), np.sqrt(2) * np.eye(2))
    np.testing.assert_allclose(scipy_linalg.cholesky(a, lower=True), np.linalg.cholesky(a))
