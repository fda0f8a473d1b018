"""Each size of the CUDA kernels that give a real matrix's rows to a team's threads."""

import jax
import numpy as np
import pytest
from decomposition_support import (
    assert_eigh,
    assert_svd,
    assert_values,
    each,
    hard_matrices,
    hermitian,
)

import support
from jaxkernels import linalg
from jaxkernels.lax import linalg as lax_linalg

pytestmark = [
    pytest.mark.kernel,
    pytest.mark.skipif(not (support.on_gpu() or support.EMULATING), reason="needs a GPU"),
]

CASES = [(n, "float32") for n in (9, 24, 29, 48, 61)] + [(n, "float64") for n in (8, 15, 17, 32)]


def hard(shape, dtype):
    """On a GPU, enough to fill blocks and leave one part empty."""
    members = np.stack(hard_matrices(shape, dtype)).astype(dtype)
    return np.resize(members, (2203, *shape)) if support.on_gpu() else members


@each("n, dtype", CASES)
def test_eigh(n, dtype):
    @jax.jit
    def decompose(a):
        spoilt = a + np.tril(np.full((1, n, n), np.nan, dtype), -1)
        v, w = lax_linalg.eigh(spoilt, lower=False, symmetrize_input=False)
        return linalg.eigh(a), (w, v), linalg.eigvalsh(a)

    a = hermitian(hard((n, n), dtype))
    averaged, upper, values = support.to_numpy(decompose(a))
    assert_eigh(a, *averaged)
    assert_eigh(a, *upper)
    assert_values(values, averaged[0], a)


@each("n, dtype", CASES)
def test_svd(n, dtype):
    @jax.jit
    def decompose(a):
        return linalg.svd(a), linalg.svd(a, full_matrices=False), linalg.svdvals(a)

    for shape in (n, 2 * n // 3), (n - 1, n):
        a = hard(shape, dtype)[:531]
        full, thin, values = support.to_numpy(decompose(a))
        assert_svd(a, *full)
        assert_svd(a, *thin)
        assert_values(values, thin[1], a)
