"""Band and tridiagonal solves, factors and eigenproblems on hard input."""

import jax
import numpy as np
import pytest
import scipy.linalg

import jaxkernels
from jaxkernels._src.primitives import banded
from jaxkernels._src.primitives.fallbacks import band_loops
from support import (
    adjoint,
    assert_small,
    assert_solves,
    assert_trees_close,
    each_dtype,
    norm,
    normal,
    on_gpu,
    seeded,
    to_numpy,
    wide,
)
from support.process import run_python

ours, lax = jaxkernels.scipy.linalg, jaxkernels.lax.linalg
pytestmark = pytest.mark.usefixtures("unoptimized")


def scales(dtype):
    """One for each of nine members."""
    ends = (1e-18, 1e30) if np.finfo(dtype).bits == 32 else (1e-160, 1e290)
    return np.repeat([1, *ends], 3).astype(np.finfo(dtype).dtype)[:, None, None]


def rows_of(ab, upper):
    return np.arange(ab.shape[-1]) + np.arange(ab.shape[-2])[:, None] - upper


def with_nan_corners(ab, upper):
    rows = rows_of(ab, upper)
    return np.where((rows >= 0) & (rows < ab.shape[-1]), ab, np.nan).astype(ab.dtype)


def dense(ab, upper):
    rows, n = rows_of(ab, upper), ab.shape[-1]
    r, j = np.nonzero((rows >= 0) & (rows < n))
    a = np.zeros((*ab.shape[:-2], n, n), wide(ab).dtype)
    a[..., rows[r, j], j] = ab[..., r, j]
    return a


@pytest.mark.kernel
@each_dtype
@pytest.mark.parametrize(
    ("lower", "upper", "n"), [(1, 1, 40), (1, 1, 1), (2, 3, 40), (9, 2, 14), (0, 0, 3), (4, 3, 2)]
)
def test_solves_pivot_at_any_scale(dtype, lower, upper, n):
    rng = seeded(lower, upper, n)
    ab, b = normal(rng, (9, lower + upper + 1, n), dtype), normal(rng, (9, n, 3), dtype)
    if n > 3:
        ab[::3, upper, 0], ab[1::3, upper, ::2] = 0, 1e-12
    ab, b = with_nan_corners(ab * scales(dtype) / 1e6, upper), b * scales(dtype) / 1e6
    x = to_numpy(ours.solve_banded((lower, upper), ab, b))
    assert_solves(dense(ab, upper) / scales(dtype), x, wide(b) / scales(dtype))


@pytest.mark.kernel
@pytest.mark.parametrize(("lower", "columns"), [(1, 1), (1, 2), (2, 1)])
def test_many_long_systems(lower, columns):
    """On a GPU, a warp then has several but not 32."""
    rng, batch, n = seeded(lower, columns), 4001 if on_gpu() else 131, 90
    ab, b = (
        normal(rng, (batch, lower + 2, n), "float64"),
        normal(rng, (batch, n, columns), "float64"),
    )
    assert_solves(dense(ab, 1), to_numpy(ours.solve_banded((lower, 1), ab, b)), b)


@pytest.mark.kernel
@pytest.mark.parametrize("lower", [1, 2])
def test_a_long_ill_conditioned_system_against_extended_precision(lower):
    """The second difference, whose inverse is known, with a condition number of 1e7."""
    n = 5000
    ab = np.array([-1.0, 2, -1, 0][: lower + 2])[:, None] * np.ones(n)
    i = np.arange(1, n + 1, dtype=np.longdouble)
    exact, b = i * (n + 1 - i) / 2, np.ones(n)
    theirs = np.abs(scipy.linalg.solve_banded((lower, 1), ab, b) - exact).max()
    assert np.abs(to_numpy(ours.solve_banded((lower, 1), ab, b)) - exact).max() <= 10 * theirs
    assert np.abs(to_numpy(ours.solveh_banded(ab[1:], b, lower=True)) - exact).max() <= 10 * theirs


@pytest.mark.kernel
@pytest.mark.parametrize("lower", [1, 2])
def test_a_singular_member_is_nan_and_alone(lower):
    ab = np.zeros((3, lower + 2, 2))
    ab[:, :3] = [[0, 2], [1, 7], [3, 0]]
    ab[1, 1, 1] = 6
    x = to_numpy(ours.solve_banded((lower, 1), ab, np.array([3.0, 10])))
    assert np.isnan(x[1]).all()
    np.testing.assert_allclose(x[::2], 1, rtol=1e-14)


@pytest.mark.kernel
@each_dtype
@pytest.mark.parametrize(("lower", "width", "n"), [(True, 3, 40), (False, 9, 14), (False, 4, 2)])
def test_cholesky_and_its_solves(dtype, lower, width, n):
    rng, upper = seeded(width), 0 if lower else width
    ab, b = normal(rng, (9, width + 1, n), dtype), normal(rng, (9, n, 2), dtype) * scales(dtype)
    ab[:, upper] = 0
    a = dense(ab, upper) + adjoint(dense(ab, upper))
    ab[:, upper] = 1e-3 - np.linalg.eigvalsh(a)[:, :1]
    ab = with_nan_corners(ab * scales(dtype), upper)
    a = dense(ab, upper) + adjoint(dense(ab, upper)) * (1 - np.eye(n))
    factor = to_numpy(ours.cholesky_banded(ab, lower=lower))
    left = dense(factor, upper) if lower else adjoint(dense(factor, upper))
    assert_small(left @ adjoint(left) - a, norm(a), dtype, n)
    for x in ours.cho_solve_banded((factor, lower), b), ours.solveh_banded(ab, b, lower=lower):
        assert_solves(a, to_numpy(x), b)
    ab[4, upper, -1] = 0
    failed = np.isnan(to_numpy(ours.cholesky_banded(ab, lower=lower))[:, upper])
    assert (failed == (np.arange(9) == 4)[:, None]).all()


@pytest.mark.parametrize(("lower", "upper", "n"), [(2, 1, 6), (0, 2, 4), (3, 2, 2)])
def test_the_fallbacks_agree_with_the_kernels(lower, upper, n):
    rng = seeded(n)
    ab, b = (
        normal(rng, (2, lower + upper + 1, n), "complex128"),
        normal(rng, (2, n, 2), "complex128"),
    )
    factors = banded.GBTRF(ab, subdiagonals=lower)
    assert_trees_close(
        jax.jit(lambda x: band_loops.gbtrf(x, subdiagonals=lower))(ab), factors, 1e-12
    )
    options = {"subdiagonals": lower, "transpose": True}
    x = jax.jit(lambda *xs: band_loops.gbtrs(*xs, **options))(*factors, b)
    assert_trees_close(x, banded.GBTRS(*factors, b, **options), 1e-12)


@pytest.mark.parametrize("lower", [True, False])
def test_both_definite_solves_have_the_same_gradient(lower):
    ab, b = normal(seeded(), (3, 5), "complex128"), normal(seeded(1), (5,), "complex128")
    ab[0 if lower else -1] += 9

    def gradient(solve):
        return jax.jit(jax.grad(lambda *xs: (solve(*xs) ** 2).sum().real, (0, 1)))(ab, b)

    assert_trees_close(
        gradient(lambda ab, b: ours.solveh_banded(ab, b, lower=lower)),
        gradient(
            lambda ab, b: ours.cho_solve_banded((ours.cholesky_banded(ab, lower=lower), lower), b)
        ),
        1e-12,
    )


@pytest.mark.kernel
@each_dtype
def test_eigenproblems_with_clusters_and_grading_at_any_scale(dtype):
    n, rng = 21, seeded()
    d, e = normal(rng, (9, n), dtype).real.astype(dtype), normal(rng, (9, n - 1), dtype)
    d[::3], e[::3] = np.abs(np.arange(n) - 10), 1  # Wilkinson's, with values in close pairs.
    d[1::3] *= 0.5 ** np.arange(n)
    e[1::3] *= 0.5 ** np.arange(n - 1)
    e[2::3, 7] = 0
    d, e = d * scales(dtype)[:, 0], e * scales(dtype)[:, 0]
    w, v = map(wide, ours.eigh_tridiagonal(d, e))
    a = np.stack(
        [
            np.diag(p) + np.diag(q, 1) + np.diag(q.conj(), -1)
            for p, q in zip(wide(d), wide(e), strict=True)
        ]
    )
    assert (np.diff(w) >= 0).all()
    assert_small(a @ v - v * w[:, None], norm(a), dtype, n)
    assert_small(adjoint(v) @ v - np.eye(n), 1, dtype, n)
    assert_small((wide(ours.eigvalsh_tridiagonal(d, e)) - w)[:, None], norm(a), dtype, n)


def test_a_complex_off_diagonal_lies_above_as_in_jax():
    _, v = to_numpy(ours.eigh_tridiagonal(np.zeros(2, complex), np.array([1j])))
    # [[0, i], [-i, 0]] has the vectors (1, i) and (1, -i).
    np.testing.assert_allclose(v[1] / v[0], [1j, -1j], atol=1e-14)


def test_selecting_eigenvalues():
    d, e = np.arange(5.0), np.full(4, 0.1)
    for select, bounds in ("i", (1, 2)), ("v", (0.5, 2.5)):
        w, v = to_numpy(ours.eigh_tridiagonal(d, e, select=select, select_range=bounds))
        expected = scipy.linalg.eigh_tridiagonal(d, e, select=select, select_range=bounds)
        kept = ~np.isnan(w)
        assert_trees_close([w[kept], abs(v[:, kept])], [expected[0], abs(expected[1])], 1e-13)
        assert not v[:, ~kept].any()
    w = ours.eigh_tridiagonal(d, 0 * e, eigvals_only=True, select="i", select_range=(1.0, 2.0))
    np.testing.assert_allclose(w, [1, 2], atol=1e-14)


@pytest.mark.kernel
@each_dtype
@pytest.mark.parametrize("lower", [True, False])
def test_the_tridiagonal_form_is_lapacks(dtype, lower):
    a = normal(seeded(), (9, 6, 6), dtype)
    _, d, e, taus = to_numpy(lax.tridiagonal(a * scales(dtype), lower=lower))
    reduce = scipy.linalg.lapack.zhetrd if a.dtype.kind == "c" else scipy.linalg.lapack.dsytrd
    for i, scale in enumerate(scales(dtype).ravel()):
        actual = [wide(x) for x in (d[i] / scale, e[i] / scale, taus[i])]
        assert_trees_close(
            actual, list(reduce(wide(a[i]), lower=lower)[1:4]), 500 * np.finfo(dtype).eps
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ours.solve_banded((1, 2), x, x), r"l \+ u \+ 1 rows"),
        (lambda x: ours.solve_banded((1.0, 1), x, x), "l_and_u must be two static integers"),
        (lambda x: ours.solveh_banded(x, x[:2]), "b must have shape"),
        (lambda x: ours.cholesky_banded(x[:0]), "at least one diagonal"),
        (lambda x: ours.eigh_tridiagonal(x, x), "d and e must have shapes"),
        (lambda x: ours.eigvalsh_tridiagonal(x, x[:, 1:], "i", (0, 3)), "select_range must"),
        (lambda x: lax.tridiagonal_solve(x, x, x[:, 1:], x), "dl, d and du must"),
        (lambda x: lax.cholesky_update(x, x[0, 1:]), "w_vector must"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(np.eye(3))


@pytest.mark.any_jax
def test_the_diffusion_example():
    assert "recovered" in run_python("examples/implicit_diffusion.py", "--columns", 16).stdout
