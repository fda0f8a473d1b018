"""One call of each CUDA target, checked by its residual."""

import numpy as np
import scipy.linalg

from jaxkernels import linalg
from jaxkernels.lax import linalg as lax_linalg
from jaxkernels.scipy import linalg as scipy_linalg
from support import (
    adjoint,
    assert_small,
    assert_solves,
    norm,
    positive_definite,
    seeded,
    to_numpy,
    well_conditioned,
    wide,
)


def assert_equals(product, a):
    assert_small(product - wide(a), norm(a), a.dtype, max(a.shape[-2:]))


def assert_orthonormal(q):
    assert_small(adjoint(wide(q)) @ wide(q) - np.eye(q.shape[-1]), 1, q.dtype, q.shape[-2])


def cholesky(a):
    a = positive_definite(seeded(a.shape), a.shape, a.dtype)
    u = np.asarray(linalg.cholesky(a, upper=True))
    assert_equals(adjoint(wide(u)) @ wide(u), a)
    assert_solves(a, np.asarray(scipy_linalg.cho_solve((u, False), a[..., :3])), a[..., :3])


def lu(a):
    b = a[..., ::-1, :3]
    assert_solves(a, np.asarray(linalg.solve(a, b)), b)
    assert_solves(a, np.asarray(linalg.inv(a)), np.eye(a.shape[-1]))
    x = scipy_linalg.lu_solve(scipy_linalg.lu_factor(a), b, trans=2)
    assert_solves(adjoint(a), np.asarray(x), b)
    sign, log = to_numpy(linalg.slogdet(a))
    expected = np.linalg.slogdet(wide(a))
    np.testing.assert_allclose(
        [sign, log], expected, atol=100 * a.shape[-1] * np.finfo(a.dtype).eps
    )


def triangular_solve(a):
    lower = np.tril(positive_definite(seeded(a.shape), a.shape, a.dtype))
    x = np.asarray(lax_linalg.triangular_solve(lower, a[..., :3, :], lower=True))
    assert_solves(lower.mT, x.mT, a[..., :3, :].mT)


def qr(a):
    for part in a, a[..., : (a.shape[-1] + 1) // 2], a[..., : (a.shape[-1] + 1) // 2, :]:
        q, r = to_numpy(linalg.qr(part))
        assert_orthonormal(q)
        assert_equals(wide(q) @ np.triu(r), part)


def reflectors(a):
    stored, tau = linalg.qr(a, mode="raw")
    q = np.asarray(lax_linalg.householder_product(stored.mT, tau))
    assert_equals(wide(q) @ np.triu(stored.mT), a)
    assert_equals(np.asarray(lax_linalg.ormqr(stored.mT, tau, a, left=False)) @ adjoint(wide(q)), a)


def eigh(a):
    a = a + adjoint(a)
    w, v = to_numpy(linalg.eigh(a))
    assert_orthonormal(v)
    assert_equals(wide(v) * w[..., None, :] @ adjoint(v), a)
    assert_equals(wide(linalg.eigvalsh(a))[..., None], w[..., None])
    assert (np.diff(w) >= 0).all()


def svd(a):
    for part in a, a[..., : (a.shape[-1] + 1) // 2, :]:
        u, s, vh = to_numpy(linalg.svd(part))
        assert_orthonormal(u)
        assert_orthonormal(vh)
        assert_equals(wide(u) * s[..., None, :] @ vh[..., : s.shape[-1], :], part)
        assert (np.diff(s) <= 0).all()


def schur(a):
    t, z = to_numpy(scipy_linalg.schur(a, "complex" if a.dtype.kind == "c" else "real"))
    assert_orthonormal(z)
    assert_equals(wide(z) @ np.triu(t, -1) @ adjoint(z), a)


def eig(a):
    w, v = to_numpy(linalg.eig(a))
    assert_small(wide(a) @ v - wide(v) * w[..., None, :], norm(a), a.dtype, a.shape[-1])
    np.testing.assert_allclose(np.linalg.norm(v, axis=-2), 1, 1e-5)


def expm(a):
    expected = np.stack([scipy.linalg.expm(wide(x) / 4) for x in a])
    assert_equals(np.asarray(scipy_linalg.expm(a / 4)), expected.astype(a.dtype))


TUNED = (cholesky, lu, triangular_solve, qr, reflectors, eigh, svd)


def check(family, batch, n, dtype):
    family(well_conditioned(seeded(batch, n, dtype), (batch, n, n), dtype))
