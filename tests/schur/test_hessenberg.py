import numpy as np
import pytest
import scipy.linalg
from schur_support import assert_similar, each_kind_of_order, hard_batch, spoil, two_dtypes

from jaxkernels.lax.linalg import hessenberg
from support import (
    assert_trees_close,
    batch_size,
    both_ways,
    each_dtype,
    each_order,
    normal,
    seeded,
    wide,
)
from support.contract import assert_members_independent

pytestmark = pytest.mark.kernel


def assert_hessenberg(a, packed, tau):
    n = a.shape[-1]
    assert packed.dtype == tau.dtype == a.dtype and tau.shape == (len(a), n - 1)
    assert not np.diagonal(packed, -1, -2, -1).imag.any()
    reflectors = np.tril(wide(packed), -2) + np.eye(n, k=-1)
    q = np.zeros_like(reflectors) + np.eye(n)
    for j in range(n - 1):
        y = reflectors[..., j, None]
        q -= (tau[:, j, None, None] * (q @ y)) * y.mT.conj()
    assert_similar(a, np.triu(packed, -1), q)


@each_dtype
@each_order
def test_backward_error_on_hard_families(n, dtype):
    a = hard_batch(n, dtype)
    for packed, tau in both_ways(hessenberg, a):
        assert_hessenberg(a, packed, tau)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@each_kind_of_order
def test_has_lapacks_reflectors(n, dtype):
    a = normal(seeded(n), (9, n, n), dtype)
    a[0] = np.triu(a[0], -1)  # LAPACK leaves a real column alone if it is already reduced.
    gehrd = scipy.linalg.get_lapack_funcs("gehrd", [a])
    expected = [np.stack(parts) for parts in zip(*(gehrd(x)[:2] for x in a), strict=True)]
    for results in both_ways(hessenberg, a):
        assert_trees_close(results, expected, 1e-9)


@two_dtypes
@each_kind_of_order
def test_non_finite_values_stay_in_their_member(n, dtype):
    a = normal(seeded(n), (9, n, n), dtype)
    good = spoil(a) == 0
    for packed, tau in both_ways(hessenberg, a):
        assert np.array_equal(np.isfinite(packed).all((-2, -1)), good)
        assert_hessenberg(a[good], packed[good], tau[good])


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("n", [3, 7, 20, 40])
def test_members_are_independent(n, dtype):
    a = normal(seeded(n), (max(batch_size(n), 7), n, n), dtype)
    a[::5] = np.triu(a[::5])
    assert_members_independent(hessenberg, a)


@pytest.mark.parametrize(
    "shape, tau_shape", [((0, 3, 3), (0, 2)), ((2, 0, 0), (2, 0)), ((0, 0), (0,))]
)
def test_empty(shape, tau_shape):
    packed, tau = hessenberg(np.zeros(shape, "float32"))
    assert (packed.shape, tau.shape) == (shape, tau_shape)
