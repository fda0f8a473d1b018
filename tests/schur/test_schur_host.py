"""What the Host kernels promise beyond the contract that they share with CUDA."""

import jax
import numpy as np
import pytest
from schur_support import assert_eigenvectors, assert_schur_form, assert_similar, two_dtypes

from jaxkernels import lax, linalg
from support import each_dtype, families, normal, seeded

pytestmark = pytest.mark.any_jax


@pytest.fixture(autouse=True)
def on_host():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@each_dtype
@pytest.mark.parametrize("n", (2, 5, 19))
def test_a_permuted_triangle_has_exact_eigenvalues(n, dtype):
    rng = seeded(n)
    orders = [rng.permutation(n) for _ in range(9)]
    a = np.stack([np.triu(normal(rng, (n, n), dtype))[p][:, p] for p in orders])
    diagonals = np.sort(np.diagonal(a, 0, -2, -1))
    w, v = map(np.asarray, linalg.eig(a))
    assert np.array_equal(np.sort(w), diagonals)
    assert_eigenvectors(a, w, v)
    t, z = map(np.asarray, lax.linalg.schur(a))
    assert np.array_equal(np.sort(np.diagonal(t, 0, -2, -1)), diagonals)
    assert_similar(a, t, z)


@each_dtype
@pytest.mark.parametrize("n", (3, 4, 6))
def test_sparse_matrices_of_every_magnitude_converge(n, dtype):
    rng, shape = seeded(n), (4000, n, n)
    decades = rng.uniform(-15, 15, shape) * rng.integers(0, 2, (shape[0], 1, 1))
    a = (rng.integers(-1, 2, shape) * 10**decades).astype(dtype)
    t, z = map(np.asarray, lax.linalg.schur(a))
    assert_schur_form(t)
    assert_similar(a, t, z)
    (w, v), status = linalg.eig_ex(a)
    assert not status.any() and np.isfinite(w).all() and np.isfinite(v).all()


@two_dtypes
@pytest.mark.parametrize("n", (50, 200))
def test_balancing_does_not_spoil_the_vectors_of_franks_matrix(n, dtype):
    a = families.hard(seeded(n), n, dtype)["frank"].astype(dtype)
    assert_eigenvectors(a, *map(np.asarray, linalg.eig(a)))
