"""Cholesky updates, pivoted QR, `ldl` and `pinvh` on hard input."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

import jaxkernels
from jaxkernels._src.primitives import cholesky_update, ldl
from support import (
    adjoint,
    assert_small,
    assert_trees_close,
    each_dtype,
    norm,
    normal,
    seeded,
    to_numpy,
    wide,
)

ours, lax = jaxkernels.scipy.linalg, jaxkernels.lax.linalg
pytestmark = pytest.mark.usefixtures("unoptimized")


def scales(dtype):
    """One for each of nine members. They are powers of two, which change no choice of pivot."""
    ends = (-60, 100) if np.finfo(dtype).bits == 32 else (-530, 960)
    return np.repeat(2.0 ** np.array([0, *ends]), 3).astype(np.finfo(dtype).dtype)[:, None, None]


@pytest.mark.kernel
@each_dtype
@pytest.mark.parametrize("n", [3, 40])
def test_updates_and_nearly_singular_downdates(dtype, n):
    rng, scale = seeded(n), scales(dtype)
    r = np.linalg.qr(normal(rng, (9, 2 * n, n), dtype), "r")
    direction = normal(rng, (9, n, 1), dtype)
    w = (adjoint(r) @ direction * (0.9999 / norm(direction))[:, None, None]).astype(dtype)
    given = (r * scale + np.tril(np.full((n, n), np.nan), -1)).astype(dtype), (w * scale)[..., 0]
    gram, term = adjoint(wide(r)) @ wide(r), wide(w) @ adjoint(wide(w))
    for change, a in (lax.cholesky_update, gram + term), (lax.cholesky_downdate, gram - term):
        factor = wide(change(*given)) / scale
        assert not np.tril(factor, -1).any()
        assert_small(adjoint(factor) @ factor - a, norm(gram), dtype, n)
    given[1][4] *= 1.01
    failed = np.isnan(to_numpy(lax.cholesky_downdate(*given)))
    assert (failed == (np.arange(9) == 4)[:, None, None]).all()


def test_a_downdate_undoes_an_update_with_its_derivative_and_in_the_fallback():
    r, w = np.triu(normal(seeded(), (3, 3), "complex128"), 1) + 2 * np.eye(3), np.array([1, 2j, 3])
    back, change = jax.jvp(
        lambda w: lax.cholesky_downdate(lax.cholesky_update(r, w), w), [w], [w + 1]
    )
    np.testing.assert_allclose([back, change], [r, 0 * r], atol=1e-13)
    (back,) = cholesky_update._rotate_rows(lax.cholesky_update(r, w), w, downdate=True)
    np.testing.assert_allclose(back, r, atol=1e-13)


@pytest.mark.parametrize(
    ("target", "program"),
    [
        ("cholesky_update", lambda a: jax.lax.linalg.cholesky_update(jnp.triu(a), a[2])),
        ("geqp3", lambda a: jax.lax.linalg.qr(a, pivoting=True)),
    ],
)
def test_enable_gives_stock_answers(target, program):
    a = normal(seeded(), (3, 3), "float64")
    expected = jax.jit(program)(a)
    with jaxkernels.enabled():
        (call,) = jaxkernels.explain(program, a)
        assert_trees_close(jax.jit(program)(a), expected, 1e-13)
    assert call.kernel == f"jaxkernels_{target}"


@pytest.mark.kernel
@each_dtype
@pytest.mark.parametrize(
    ("m", "n", "mode"), [(9, 4, "full"), (4, 9, "economic"), (35, 34, "economic")]
)
def test_pivoted_qr_orders_columns_whose_norms_cancel(dtype, m, n, mode):
    rng, eps = seeded(m), np.finfo(dtype).eps
    a = normal(rng, (9, m, n), dtype)
    a[::3] = a[::3, :, :1] + a[::3] * np.sqrt(eps) * 0.7 ** rng.permutation(n)
    a[1::3, :, ::2] = 0
    q, r, order = to_numpy(ours.qr(a * scales(dtype), mode=mode, pivoting=True))
    q, r = wide(q), wide(r) / scales(dtype)
    assert (np.sort(order) == np.arange(n)).all() and not np.tril(r, -1).any()
    assert_small(q @ r - np.take_along_axis(a, order[:, None], -1), norm(a), dtype, m)
    assert_small(adjoint(q) @ q - np.eye(q.shape[-1]), 1, dtype, m)
    for k in range(min(m, n)):
        rest = np.linalg.norm(r[:, k:, k:], axis=-2).max(-1)
        assert (rest <= abs(r[:, k, k]) * (1 + 20 * m * eps) + eps**2).all()


@pytest.mark.kernel
@each_dtype
@pytest.mark.parametrize(
    ("n", "lower", "hermitian"), [(2, True, True), (7, False, False), (34, True, True)]
)
def test_ldl_takes_scipys_pivots(dtype, n, lower, hermitian):
    a, mirror = normal(seeded(n), (9, n, n), dtype), adjoint if hermitian else np.matrix_transpose
    a = a + mirror(a)
    a[::3] *= 1 - np.eye(n)
    a[1::3, n // 2 :, n // 2 :] = 0  # A saddle point.
    a[2, 0], a[2, :, 0] = 0, 0
    unread = np.tril(np.full((n, n), np.nan), -1)
    given = (a * scales(dtype) + (unread.T if lower else unread)).astype(dtype)
    factor, d, order = to_numpy(ours.ldl(given, lower=lower, hermitian=hermitian))
    factor, d = wide(factor), wide(d) / scales(dtype)
    assert_small(factor @ d @ mirror(factor) - a, norm(a), dtype, n)
    if np.finfo(dtype).bits == 64:
        for i in range(9):
            *expected, perm = scipy.linalg.ldl(a[i], lower=lower, hermitian=hermitian)
            assert_trees_close([factor[i], d[i]], expected, 1e-10)
            assert (order[i] == perm).all()


@pytest.mark.parametrize(("lower", "hermitian"), [(True, True), (False, False)])
def test_the_fallback_and_the_derivative_of_ldl(lower, hermitian):
    a, da = normal(seeded(), (2, 8, 6, 6), "complex128")
    options = {"lower": lower, "hermitian": hermitian}
    results, changes = jax.jit(lambda: jax.jvp(lambda a: ldl.LDL(a, **options), [a], [da]))()
    assert_trees_close(jax.jit(lambda a: ldl._stock_ldl(a, **options))(a), results, 1e-12)
    ahead, behind = (ldl.LDL(a + h * da, **options)[:2] for h in (1e-6, -1e-6))
    assert_trees_close(
        changes[:2], [(p - q) / 2e-6 for p, q in zip(ahead, behind, strict=True)], 1e-6
    )


@pytest.mark.parametrize("options", [{}, {"atol": 0.5}, {"rtol": 0.5, "lower": False}])
def test_pinvh_drops_what_scipy_does(options):
    q = np.linalg.qr(normal(seeded(), (5, 5), "complex128"))[0]
    a = q * [-3, 0, 0.25, 1, 2] @ adjoint(q)
    inverse, rank = ours.pinvh(a, return_rank=True, **options)
    expected, expected_rank = scipy.linalg.pinvh(a, return_rank=True, **options)
    assert rank == expected_rank
    assert_trees_close(inverse, expected, 1e-13)
