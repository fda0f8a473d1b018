import jax
import numpy as np
import pytest
from decomposition_support import (
    SQUARES,
    assert_eigh,
    assert_values,
    each,
    hard_batch,
    hard_matrices,
    hermitian,
    spoil,
    two_dtypes,
)

from jaxkernels import linalg
from support import batch_size, both_ways, families, normal, seeded, wide
from support.contract import assert_members_independent

pytestmark = pytest.mark.kernel

each_kind_of_order = pytest.mark.parametrize("n", (2, 3, 7, 20, 40, 131))


@jax.jit
def both_forms(a):
    return *linalg.eigh_ex(a), linalg.eigvalsh(a)


@each("shape, dtype", SQUARES)
def test_backward_error_on_hard_families(shape, dtype):
    rng, n = seeded(shape[0]), shape[0]
    spectra = [(-1.0) ** np.arange(n), np.logspace(0, -30, n)]
    members = [hermitian(a) for a in hard_matrices((n, n), dtype)]
    members += [families.with_spectrum(rng, values, dtype) for values in spectra]
    a = hard_batch(members, dtype)
    expected = np.linalg.eigvalsh(wide(a))
    for (w, v), status, alone in both_ways(both_forms, a):
        assert status.dtype == np.int32 and not status.any()
        assert_eigh(a, w, v)
        assert_values(alone, expected, a)
        assert (np.diff(alone) >= 0).all()


@jax.jit
def from_each_part(lower, upper, whole):
    def solve(a, uplo, symmetrize):
        values = linalg.eigvalsh(a, uplo, symmetrize_input=symmetrize)
        return *linalg.eigh_ex(a, uplo, symmetrize), values

    return solve(lower, "L", False), solve(upper, "U", False), solve(whole, "U", True)


@two_dtypes
@each_kind_of_order
def test_reads_one_triangle_or_averages_both(n, dtype):
    whole = normal(seeded(n), (3 if n > 128 else batch_size(n), n, n), dtype)
    a, below = hermitian(whole), np.tri(n, dtype=bool)
    given = np.where(np.eye(n, dtype=bool), whole, a)  # The diagonal's imaginary part is ignored.
    lower, upper = np.where(below, given, np.nan), np.where(below.T, given, np.nan)
    for results in both_ways(from_each_part, lower, upper, whole):
        for (w, v), status, alone in results:
            assert not status.any()
            assert_eigh(a, w, v)
            assert_values(alone, wide(w), a)


@two_dtypes
@each_kind_of_order
def test_bad_members_are_nan_with_a_status(n, dtype):
    a = hermitian(normal(seeded(n), (9, n, n), dtype))
    expected = spoil(a)
    good = expected == 0
    for (w, v), status, alone in both_ways(both_forms, a):
        assert np.array_equal(status, expected)
        assert all(np.isnan(x[~good]).all() for x in (w, v, alone))
        assert_eigh(a[good], w[good], v[good])
        assert_values(alone[good], wide(w[good]), a[good])


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("n", [3, 7, 20, 40])
def test_members_are_independent(n, dtype):
    a = normal(seeded(n), (21, n, n), dtype)
    a[::5] = np.eye(n) + 1e-3 * a[::5]  # These converge sooner than their neighbours.
    assert_members_independent(both_forms, a)


@pytest.mark.parametrize("n", [2, 7, 40, 131])
def test_near_the_largest_float(n):
    a = np.zeros((9, n, n), "float32")
    a[:, 0, 1] = a[:, 1, 0] = 3e38
    for (w, v), *_ in both_ways(both_forms, a):
        with np.errstate(over="ignore"):
            assert_eigh(a, w, v)


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 0), (0, 0)])
def test_empty(shape):
    (w, v), status, alone = both_forms(np.zeros(shape, "complex64"))
    assert w.shape == alone.shape == shape[:-1] and v.shape == shape
    assert status.shape == shape[:-2] and not status.any()


def test_wilkinsons_matrix():
    a = families.hard(seeded(), 21, "float64")["wilkinson"] + np.zeros((9, 1, 1))
    for (w, v), _, alone in both_ways(both_forms, a):
        np.testing.assert_allclose([w[:, -2:], alone[:, -2:]], 10.7461941829033, rtol=2e-14)
        assert_eigh(a, w, v)
