import jax
import numpy as np
import pytest
from schur_support import (
    assert_conjugates_adjacent,
    assert_eigenvectors,
    assert_same_values,
    assert_spectrum,
    each_kind_of_order,
    hard_batch,
    spoil,
    two_dtypes,
)

from jaxkernels import lax, linalg
from support import (
    adjoint,
    batch_size,
    both_ways,
    each_dtype,
    each_order,
    families,
    normal,
    seeded,
    tolerance,
    wide,
)
from support.contract import assert_members_independent

pytestmark = pytest.mark.kernel


@jax.jit
def with_and_without_vectors(a):
    return *linalg.eig_ex(a), linalg.eigvals(a)


@jax.jit
def left_and_both(a):
    return lax.linalg.eig(a, compute_right_eigenvectors=False), lax.linalg.eig(a)


def assert_eig(a, w, vl=None, vr=None):
    assert_spectrum(a, w)
    if vl is not None:
        assert_eigenvectors(adjoint(a), w.conj(), vl)
    if vr is not None:
        assert_eigenvectors(a, w, vr)
    if not np.iscomplexobj(a):
        assert_conjugates_adjacent(w, *(v for v in (vl, vr) if v is not None))


@each_dtype
@each_order
def test_backward_error_on_hard_families(n, dtype):
    a = hard_batch(n, dtype)
    for (w, v), status, alone in both_ways(with_and_without_vectors, a):
        assert status.dtype == np.int32 and not status.any()
        assert_eig(a, w, vr=v)
        assert_eig(a, alone)


@each_dtype
@pytest.mark.parametrize("n", (1, 2, 3, 4, 8, 23, 70))
def test_left_vectors_on_hard_families(n, dtype):
    a = hard_batch(n, dtype)
    for left, both in both_ways(left_and_both, a):
        assert_eig(a, *left)
        assert_eig(a, *both)


@two_dtypes
def test_left_vectors_of_a_large_matrix(dtype):
    a = normal(seeded(), (131, 131), dtype)
    assert_eig(a, *map(np.asarray, lax.linalg.eig(a)))


@two_dtypes
@each_kind_of_order
def test_bad_members_are_nan_with_a_status(n, dtype):
    a = normal(seeded(n), (9, n, n), dtype)
    expected = spoil(a)
    good = expected == 0
    for (w, v), status, alone in both_ways(with_and_without_vectors, a):
        assert np.array_equal(status, expected)
        assert all(np.isnan(x[~good].real).all() for x in (w, v, alone))
        assert_eig(a[good], w[good], vr=v[good])
        assert_eig(a[good], alone[good])


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("n", [2, 3, 4, 7, 20, 40])
def test_members_are_independent(n, dtype):
    a = normal(seeded(n), (max(batch_size(n), 7), n, n), dtype)
    a[::5] = np.triu(a[::5]) + 1e-3 * a[::5]  # These converge sooner than their neighbours,
    a[3::7] = np.roll(np.eye(n), 1, 0)  # and these later.
    assert_members_independent(jax.jit(lambda a: (lax.linalg.eig(a), linalg.eigvals(a))), a)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("n", [2, 3, 7, 40])
def test_balancing_undoes_a_diagonal_similarity(n, dtype):
    rng, values = seeded(n), np.linspace(1, 2, n)
    grades = np.stack([rng.permutation(np.logspace(0, 12, n)) for _ in range(9)])[..., None]
    a = (grades * families.with_spectrum(rng, values, dtype) / grades.mT).astype(dtype)
    for (w, v), status, alone in both_ways(with_and_without_vectors, a):
        assert not status.any()
        assert_same_values(w, values, 2 * tolerance(dtype, n))
        assert_same_values(alone, values, 2 * tolerance(dtype, n))
        # Each entry of a vector is accurate at its own grade, which no norm of `a` would show.
        ungraded = wide(v) / grades
        ungraded /= np.linalg.norm(ungraded, axis=-2, keepdims=True)
        residual = (wide(a) / grades * grades.mT) @ ungraded - ungraded * w[..., None, :]
        assert np.abs(residual).max() <= 2 * tolerance(dtype, n)


@pytest.mark.parametrize("n", [2, 3, 7, 40])
def test_near_the_largest_float(n):
    a = np.zeros((9, n, n), "float32")
    a[:, 0, -1], a[:, -1, 0] = 3e38, -3e38
    for (w, v), status, _ in both_ways(with_and_without_vectors, a):
        assert not status.any()
        assert_eig(a, w, vr=v)


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 0), (0, 0)])
def test_empty(shape):
    (w, v), status, alone = with_and_without_vectors(np.zeros(shape, "float32"))
    assert w.shape == alone.shape == shape[:-1] and v.shape == shape
    assert status.shape == shape[:-2] and not status.any()


@two_dtypes
def test_cyclic_shift(dtype):
    a = np.tile(np.roll(np.eye(4, dtype=dtype), 1, 0), (9, 1, 1))
    for (w, _), _, alone in both_ways(with_and_without_vectors, a):
        assert_same_values(np.concatenate([w, alone]), [1, -1, 1j, -1j], tolerance(dtype, 4))


def test_a_conjugate_pair():
    a = np.tile([[0.0, -4], [1, 0]], (9, 1, 1))
    for (w, v), *_ in both_ways(with_and_without_vectors, a):
        np.testing.assert_allclose(w, [[2j, -2j]] * 9, atol=1e-15)
        signed = v * np.sign(v[:, :1].real) * 5**0.5
        np.testing.assert_allclose(signed, [[[2, 2], [-1j, 1j]]] * 9, atol=2e-15)
