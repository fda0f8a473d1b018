import jax
import numpy as np
import pytest
from schur_support import (
    assert_schur_form,
    assert_similar,
    assert_spectrum,
    each_kind_of_order,
    hard_batch,
    hard_matrices,
    schur_values,
    spoil,
    two_dtypes,
)

from jaxkernels._src.primitives.schur import GEES
from support import (
    batch_size,
    both_ways,
    each_dtype,
    each_order,
    norm,
    normal,
    on_gpu,
    seeded,
    to_numpy,
    tolerance,
)
from support.contract import assert_members_independent

pytestmark = pytest.mark.kernel


@jax.jit
def with_and_without_vectors(a):
    return GEES(a, vectors=True), GEES(a, vectors=False)[::2]


def assert_schur(a, t, z, alone):
    assert t.dtype == z.dtype == alone.dtype == a.dtype
    assert_schur_form(t)
    assert_similar(a, t, z)
    assert_schur_form(alone)
    assert_spectrum(a, schur_values(alone))
    # The entries above the diagonal must be kept up to date without the vectors too.
    assert (np.abs(norm(alone) - norm(a)) <= tolerance(a.dtype, a.shape[-1]) * norm(a)).all()


@each_dtype
@each_order
def test_backward_error_on_hard_families(n, dtype):
    a = hard_batch(n, dtype)
    for (t, z, status), (alone, status_alone) in both_ways(with_and_without_vectors, a):
        assert status.dtype == np.int32 and not status.any() and not status_alone.any()
        assert_schur(a, t, z, alone)


@pytest.mark.skipif(not on_gpu(), reason="order 131 takes the emulator through the same code")
@each_dtype
def test_long_sweeps_of_a_gpu_on_hard_families(dtype):
    a = np.stack(hard_matrices(300, dtype)).astype(dtype)
    (t, z, status), (alone, status_alone) = to_numpy(with_and_without_vectors(a))
    assert not status.any() and not status_alone.any()
    assert_schur(a, t, z, alone)


@two_dtypes
@each_kind_of_order
def test_bad_members_are_nan_with_a_status(n, dtype):
    a = normal(seeded(n), (9, n, n), dtype)
    expected = spoil(a)
    good = expected == 0
    for (t, z, status), (alone, status_alone) in both_ways(with_and_without_vectors, a):
        assert np.array_equal(status, expected) and np.array_equal(status_alone, expected)
        assert all(np.isnan(x[~good].real).all() for x in (t, z, alone))
        assert_schur(a[good], t[good], z[good], alone[good])


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("n", [2, 3, 4, 7, 20, 40])
def test_members_are_independent(n, dtype):
    a = normal(seeded(n), (max(batch_size(n), 7), n, n), dtype)
    a[::5] = np.triu(a[::5]) + 1e-3 * a[::5]  # These converge sooner than their neighbours,
    a[3::7] = np.roll(np.eye(n), 1, 0)  # and these later.
    assert_members_independent(with_and_without_vectors, a)


@pytest.mark.parametrize("n", [2, 3, 7, 40])
def test_near_the_largest_float(n):
    a = np.zeros((9, n, n), "float32")
    a[:, 0, -1] = a[:, -1, 0] = 3e38
    for (t, z, _), (alone, _) in both_ways(with_and_without_vectors, a):
        assert_schur(a, t, z, alone)


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 0), (0, 0)])
def test_empty(shape):
    (t, z, status), (alone, _) = with_and_without_vectors(np.zeros(shape, "complex64"))
    assert t.shape == z.shape == alone.shape == shape
    assert status.shape == shape[:-2] and not status.any()


def test_a_block_has_an_equal_diagonal():
    a = np.tile([[1.0, -5], [1, 3]], (9, 1, 1))
    for (t, z, _), (alone, _) in both_ways(with_and_without_vectors, a):
        assert_schur(a, t, z, alone)
        np.testing.assert_allclose(schur_values(t), [[2 + 2j, 2 - 2j]] * 9, rtol=1e-15)
