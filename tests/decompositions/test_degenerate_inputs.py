"""Inputs on which rounding or underflow can stall an iteration or spoil a reflector."""

import numpy as np
import pytest
from decomposition_support import assert_eigh, assert_qr, assert_svd, hermitian

from jaxkernels import linalg
from support import normal, seeded, to_numpy

pytestmark = pytest.mark.kernel


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n", [3, 6, 17])
def test_values_a_few_roundings_apart(n, dtype):
    rng, eps = seeded(n), np.finfo(dtype).eps
    diagonal = rng.uniform(1, 2, (64, 1, 1)) + eps * rng.integers(-3, 4, (64, n, n))
    a = diagonal * np.eye(n) + eps * rng.integers(1, 9, (64, n, n)) * np.eye(n, k=1)
    a = a.astype(dtype)
    assert_svd(a, *to_numpy(linalg.svd(a)))
    assert_eigh(hermitian(a), *to_numpy(linalg.eigh(a)))


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_a_subnormal_column_whose_norm_is_normal(dtype):
    a = normal(seeded(), (1, 50, 50), dtype)
    a[0, :, 0] = np.finfo(dtype).tiny / 2
    assert_qr(a, *to_numpy(linalg.qr(a)))


def test_rounding_noise_that_decays_through_the_subnormals():
    a = np.ones((1, 128, 128), "complex128")
    assert_svd(a, *to_numpy(linalg.svd(a)))
