"""Tall and wide matrices: sums along the long side lose no accuracy, and do not overflow."""

import jax
import numpy as np
import pytest

import support
from jaxkernels import lax, linalg
from support import adjoint, seeded, wide

pytestmark = pytest.mark.kernel

EPS = np.finfo("float32").eps


def skew(q):
    return np.abs(adjoint(wide(q)) @ wide(q) - np.eye(q.shape[-1])).max()


@jax.jit
def factors(a):
    q, r = linalg.qr(a)
    raw, tau = linalg.qr(a, mode="raw")
    svds = [linalg.svd(x, full_matrices=False) for x in (a, a.mT)]
    return q, r, lax.linalg.ormqr(raw.mT, tau, a, transpose=True), *svds


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("shape", [(300, 4), (4000, 4), (9000, 4), (16000, 1)])
def test_entries_of_one_size(shape, dtype):
    """Their squares all round the same way. LAPACK's errors are 3 to 12 eps."""
    count, n = 1 if support.EMULATING else 16, shape[1]
    a = (0.3 * seeded(shape).choice([-1, 1], (count, *shape))).astype(dtype)
    q, r, reflected, (u, s, _), (_, s_wide, vh) = support.to_numpy(factors(a))
    assert max(skew(q), skew(u), skew(vh.mT)) <= 16 * EPS
    expected = np.linalg.svd(wide(a), compute_uv=False)
    bound = 16 * EPS * expected.max()
    assert np.abs(s - expected).max() <= bound and np.abs(s_wide - expected).max() <= bound
    assert np.abs(adjoint(wide(q)) @ a - r).max() <= bound
    assert np.abs(reflected[:, :n] - r).max() <= bound


@pytest.mark.parametrize(
    ("a_scale", "b_scale"), [(1, 3e36), (3e36, 3e36), (1e-30, 1e6), (3e36, 1e3)]
)
def test_least_squares_whose_norms_overflow(a_scale, b_scale):
    rng = seeded()
    a, b = rng.uniform(1, 2, (20000, 3)), rng.uniform(1, 2, 20000)
    x, _, rank, _ = linalg.lstsq(np.float32(a * a_scale), np.float32(b * b_scale))
    assert rank == 3
    np.testing.assert_allclose(x, np.linalg.lstsq(a, b)[0] * b_scale / a_scale, rtol=1e-4)


def test_rank_and_pseudoinverse_where_a_singular_value_overflows():
    a = np.float32([[3e38, 3e38], [3e38, 2.9e38]])
    assert linalg.matrix_rank(a) == 2
    np.testing.assert_allclose(linalg.pinv(a), np.linalg.inv(wide(a)), rtol=1e-4)
