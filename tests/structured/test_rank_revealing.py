"""Pivoted Cholesky factors, and estimates of condition numbers."""

import jax
import numpy as np
import pytest
import scipy.linalg

import jaxkernels
from jaxkernels.lax.linalg import pivoted_cholesky
from jaxkernels.linalg import rcond
from support import adjoint, assert_small, each_dtype, norm, normal, seeded, to_numpy, wide
from support.contract import assert_members_independent

pytestmark = pytest.mark.usefixtures("unoptimized")
each_order = pytest.mark.parametrize("n", [2, 9, 40])


def stock_route(fn):
    return lambda *xs: jax.export.export(jax.jit(fn))(*xs).call(*xs)


def extreme_scales(dtype):
    return (1e30, 1e-18) if np.finfo(dtype).bits == 32 else (1e290, 1e-160)


def semidefinite(rng, n, dtype):
    """Matrices, and their ranks."""
    ranks = [0, 1, n // 2, n - 1, n, n, n]
    factors = [rng.integers(-2, 3, (n, rank)) + 9 * np.eye(n, rank)[::-1] for rank in ranks]
    phases = 1j ** rng.integers(0, 4, (n, 1)) if np.dtype(dtype).kind == "c" else 1
    scales = np.reshape([1] * 5 + [*extreme_scales(dtype)], (-1, 1, 1))
    a = np.stack([(phases * f) @ adjoint(phases * f) for f in factors]) * scales
    return a.astype(dtype), ranks


def permuted(a, order):
    return np.stack([x[p][:, p] for x, p in zip(a, order, strict=True)])


@pytest.mark.kernel
@each_order
@each_dtype
def test_the_factor_reveals_the_rank(dtype, n):
    a, ranks = semidefinite(seeded(dtype, n), n, dtype)
    unread = np.where(np.tri(n, dtype=bool), a, np.nan)
    for route in pivoted_cholesky, *[stock_route(pivoted_cholesky)] * (n == 9):
        factor, order, rank = to_numpy(route(unread))
        assert rank.tolist() == ranks and (np.sort(order) == np.arange(n)).all()
        assert not np.triu(factor, 1).any()
        assert (factor.any(-2) == (np.arange(n) < rank[:, None])).all()
        assert_small(wide(factor) @ adjoint(wide(factor)) - permuted(a, order), norm(a), dtype, n)


@pytest.mark.kernel
def test_a_kernel_matrix_is_approximated_as_by_lapack():
    x = seeded().random((21, 30, 1))
    a = np.exp(-20 * (x - x.mT) ** 2) * (1 + x) * (1 + x.mT)
    approximate = jax.jit(lambda a: pivoted_cholesky(a, max_rank=9, rtol=1e-3))
    assert_members_independent(approximate, a)
    for member, factor, order, rank in zip(a, *to_numpy(approximate(a)), strict=True):
        tol = 1e-3 * member.diagonal().max()
        theirs, pivots, count, _ = scipy.linalg.lapack.dpstrf(member, tol, lower=True)
        assert rank == min(count, 9) and (order[:rank] == pivots[:rank] - 1).all()
        expected = np.tril(theirs)[np.argsort(pivots), :rank]
        np.testing.assert_allclose(factor[np.argsort(order), :rank], expected, atol=1e-11)


def test_the_derivative_of_a_truncated_factor():
    g, dg = normal(seeded(), (2, 6, 2), "complex128")

    def factor(g):
        return pivoted_cholesky(g @ g.conj().T, max_rank=4, rtol=1e-8)[0]

    slope = (factor(g + 1e-6 * dg) - factor(g - 1e-6 * dg)) / 2e-6
    np.testing.assert_allclose(jax.jvp(factor, (g,), (dg,))[1], slope, atol=1e-8)


def conditioned(rng, n, dtype):
    a = wide(normal(rng, (12, n, n), dtype))
    u, _, vh = np.linalg.svd(a[0])
    a[0] = u * np.logspace(0, np.log10(np.finfo(dtype).eps) / 2, n) @ vh
    a[1] = np.eye(n) - np.triu(np.ones((n, n)), 1) / 4
    a[2] *= np.logspace(0, 12, n)
    a[3:5] *= np.reshape(extreme_scales(dtype), (2, 1, 1))
    return a.astype(dtype)


@pytest.mark.kernel
@each_order
@each_dtype
def test_the_estimate_is_lapacks(dtype, n):
    a = conditioned(seeded(dtype, n), n, dtype)
    getrf, gecon = scipy.linalg.get_lapack_funcs(["getrf", "gecon"], [a])
    factors = np.stack([getrf(x)[0] for x in a])
    for p, name in (1, "1"), (np.inf, "I"):
        exact = 1 / np.linalg.cond(wide(a) / norm(a)[:, None, None], p)
        sizes = np.linalg.norm(a, p, (1, 2))
        theirs = [gecon(lu, size, name)[0] for lu, size in zip(factors, sizes, strict=True)]
        np.testing.assert_allclose(rcond(a, p, lu=factors), theirs, rtol=1e-2)
        ratio = np.asarray(rcond(a, p)) / exact
        assert ((ratio > 0.99) & (ratio < 4)).all(), ratio


@pytest.mark.parametrize("route", [rcond, stock_route(rcond)], ids=["ours", "stock"])
def test_singular_huge_and_bad_members(route):
    a = np.stack([np.ones((3, 3)), np.zeros((3, 3)), np.diag([1, 2, 4]) * 2.0**1020, np.eye(3)])
    a[3, 0, 2] = np.inf
    np.testing.assert_array_equal(route(a), [0, 0, 0.25, np.nan])
    assert route(np.ones((2, 0, 0))).tolist() == route(np.ones((2, 1, 1))).tolist() == [1, 1]


@pytest.mark.parametrize("mode", ["left", "right"])
def test_multiplying_by_a_pivoted_q(mode):
    a, c = normal(seeded(), (2, 5, 5), "complex128")
    ours = jaxkernels.scipy.linalg.qr_multiply(a, c, mode, pivoting=True)
    for x, y in zip(ours, scipy.linalg.qr_multiply(a, c, mode, pivoting=True), strict=True):
        np.testing.assert_allclose(x, y, atol=1e-13)


@pytest.mark.unfused
def test_enable_mends_what_stock_gets_wrong():
    r, w = np.triu(np.ones((4, 3, 3))), np.ones((4, 3))
    d, e = np.float32([[2, 2, 2], [1, 1, 0]]) * np.float32(1e-18)
    with jaxkernels.enabled():
        factor = to_numpy(jax.vmap(jax.lax.linalg.cholesky_update)(r, w))
        values = jax.scipy.linalg.eigh_tridiagonal(d, e[:2], eigvals_only=True)
    np.testing.assert_allclose(factor.mT @ factor, r.mT @ r + 1, atol=1e-14)
    np.testing.assert_allclose(values, (2 + 2**0.5 * np.arange(-1, 2)) * 1e-18, rtol=1e-5)


def test_errors_name_their_cause():
    a = np.eye(3)
    for error, message, call in [
        (ValueError, "max_rank must be", lambda: pivoted_cholesky(a, max_rank=-1)),
        (TypeError, "rtol must be real", lambda: pivoted_cholesky(a, rtol=1j)),
        (ValueError, r"a must have shape \(..., n, n\)", lambda: pivoted_cholesky(a[:2])),
        (ValueError, "p must be 1 or infinity", lambda: rcond(a, 2)),
        (ValueError, "lu must have the shape of x", lambda: rcond(a, lu=a[None])),
        (NotImplementedError, "no derivative", lambda: jax.grad(rcond)(a)),
    ]:
        with pytest.raises(error, match=message):
            call()
