import jax
import numpy as np
import pytest
from decomposition_support import (
    EMPTY,
    assert_svd,
    assert_values,
    each,
    each_shape_and_dtype,
    each_shape_class,
    hard_batch,
    hard_matrices,
    spoil,
    two_dtypes,
)

from jaxkernels import linalg
from support import both_ways, families, normal, seeded, to_numpy, wide
from support.contract import assert_members_independent

pytestmark = pytest.mark.kernel


@jax.jit
def every_form(a):
    """Values alone; thin; and full, unless it is the same or would be very large."""
    m, n = a.shape[-2:]
    full = [linalg.svd_ex(a)] if m != n and max(m, n) <= 150 else []
    return linalg.svd_ex(a, compute_uv=False), linalg.svd_ex(a, full_matrices=False), *full


@each_shape_and_dtype
def test_backward_error_on_hard_families(shape, dtype):
    a, (m, n), k = hard_batch(hard_matrices(shape, dtype), dtype), shape, min(shape)
    expected = np.linalg.svd(wide(a), compute_uv=False)
    for (alone, status), *forms in both_ways(every_form, a):
        assert status.dtype == np.int32 and not status.any()
        assert_values(alone, expected, a)
        assert (np.diff(alone) <= 0).all() and not np.signbit(alone).any()
        for ((u, s, vh), status), (p, q) in zip(forms, [(k, k), (m, n)], strict=False):
            assert (u.shape[1:], vh.shape[1:]) == ((m, p), (q, n)) and not status.any()
            assert_svd(a, u, s, vh)


@two_dtypes
@each_shape_class
def test_bad_members_are_nan_with_a_status(shape, dtype):
    a = (np.eye(*shape) + np.ones((9, 1, 1))).astype(dtype)  # With an inf, LAPACK never returns.
    expected = spoil(a)
    good = expected == 0
    for forms in both_ways(every_form, a):
        for result, status in forms:
            assert np.array_equal(status, expected)
            assert all(np.isnan(x[~good]).all() for x in jax.tree.leaves(result))
        assert_values(forms[0][0][good], np.linalg.svd(wide(a[good]), compute_uv=False), a[good])
        for result, _ in forms[1:]:
            assert_svd(a[good], *(x[good] for x in result))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@each("shape", [(3, 3), (7, 7), (40, 40), (53, 5), (12, 20)])
def test_members_are_independent(shape, dtype):
    a = normal(seeded(shape), (21, *shape), dtype)
    a[::5] = np.triu(np.tril(a[::5]))  # These converge sooner than their neighbours.
    assert_members_independent(every_form, a)


@pytest.mark.parametrize("n", [3, 7, 40])
def test_a_small_value_survives_in_single_precision(n):
    rng, values = seeded(n), np.r_[np.ones(n - 1), 1e-4]
    sides = [[families.unitary(rng, n, "float32") for _ in range(2)] for _ in range(9)]
    a = np.float32([(u * values) @ vh for u, vh in sides])
    for (alone, _), ((u, s, vh), _) in both_ways(every_form, a):
        np.testing.assert_allclose([alone, s], np.broadcast_to(values, (2, 9, n)), rtol=1e-2)
        assert_svd(a, u, s, vh)


@pytest.mark.parametrize("n", [3, 7, 40, 131])
def test_near_the_largest_float(n):
    a = np.zeros((9, n, n), "float32")
    a[:, 0, 1] = a[:, 1, 1] = a[:, 2, 0] = 2e38
    for _, (result, _) in both_ways(every_form, a):
        assert_svd(a, *result)


@each("shape", EMPTY)
def test_empty(shape):
    batch, m, n = shape
    (alone, status), *forms = to_numpy(every_form(np.zeros(shape, "float32")))
    assert alone.shape == (batch, min(m, n)) and not status.any()
    assert not any(status.any() for _, status in forms)
    for (u, _, vh), _ in forms[1:]:
        assert (u == np.eye(m)).all() and (vh == np.eye(n)).all()
