"""On CUDA a batch of up to 128, as in the other tests, gets more threads for each member."""

import jax
import numpy as np
import pytest
from decomposition_support import (
    assert_eigh,
    assert_qr,
    assert_svd,
    each,
    hard_batch,
    hard_matrices,
    hermitian,
)

import support
from jaxkernels import linalg
from jaxkernels.lax import linalg as lax_linalg

pytestmark = pytest.mark.kernel

SHAPES = [(n, n) for n in (7, 11, 16, 23, 32, 47, 64, 70, 128)] + [(53, 5), (12, 20), (256, 32)]
CASES = [(shape, support.DTYPES[index % 4]) for index, shape in enumerate(SHAPES)]


@jax.jit
def decompose(a, square):
    k = min(a.shape[-2:])
    packed, tau = linalg.qr(a, mode="raw")
    r = lax_linalg.ormqr(packed.mT, tau, a, transpose=True)[..., :k, :]
    return linalg.eigh(square), linalg.svd(a, full_matrices=False), linalg.qr(a), r


@each("shape, dtype", CASES)
@pytest.mark.unfused
def test_backward_error_with_the_fewest_threads(shape, dtype):
    if not support.on_gpu() and not (support.EMULATING and np.prod(shape) <= 1024):
        pytest.skip("needs a GPU")
    a = np.resize(hard_batch(hard_matrices(shape, dtype), dtype), (131, *shape))
    square = hermitian(a[:, : min(shape), : min(shape)])
    eigh, svd, (q, r), applied = support.to_numpy(decompose(a, square))
    assert_eigh(square, *eigh)
    assert_svd(a, *svd)
    assert_qr(a, q, r)
    support.assert_small(support.wide(applied) - r, support.norm(a), dtype, max(shape))
