"""The kernels for triangular matrices, and what stands in for them under plain export."""

import jax
import numpy as np
import pytest
import scipy.linalg

import support
from jaxkernels._src.primitives.triangular_functions import TRLOG, TRSQRT, TRSYL
from support import assert_small, both_ways, families, norm, normal, seeded, wide
from support.contract import assert_members_independent

each_complex_dtype = pytest.mark.parametrize("dtype", ("complex64", "complex128"))


def triangles(n, dtype, count=None):
    """With eigenvalues all around zero, and with a repeated one in every third member."""
    rng = seeded(n, dtype)
    count = count or (11 if n <= 32 else 2)
    t = np.triu(normal(rng, (count, n, n), dtype), 1) / n
    values = np.exp(rng.uniform(-1, 1, (count, n)) + 1j * rng.uniform(-2.8, 2.8, (count, n)))
    values[::3] = values[::3, :1]
    return (t + values[..., None] * np.eye(n)).astype(dtype)


def scales_for(t):
    return np.resize(families.SCALES[t.real.itemsize], (len(t), 1, 1))


def with_nan_below(t):
    return np.where(np.tri(t.shape[-1], k=-1, dtype=bool), np.nan, t).astype(t.dtype)


@pytest.mark.kernel
@each_complex_dtype
@pytest.mark.parametrize("n", (1, 2, 5, 16, 131))
def test_root(n, dtype):
    t = triangles(n, dtype)
    t = (t * scales_for(t)).astype(dtype)
    for (r,) in both_ways(TRSQRT, with_nan_below(t)):
        assert_small(wide(r) @ wide(r) - t, norm(r) ** 2, dtype, 1)
        assert (r.diagonal(0, 1, 2).real > 0).all()


@pytest.mark.kernel
@each_complex_dtype
@pytest.mark.parametrize("n", (1, 2, 5, 16, 72))
def test_logarithm(n, dtype):
    t = triangles(n, dtype)
    scales = scales_for(t)
    shift = np.log(scales) * np.eye(n)
    for (x,) in both_ways(TRLOG, with_nan_below((t * scales).astype(dtype))):
        values = x.diagonal(0, 1, 2)
        logs = np.log(wide(t).diagonal(0, 1, 2))[..., None] * np.eye(n)
        assert_small(values[..., None] * np.eye(n) - logs - shift, 1 + norm(shift + logs), dtype, 1)
        assert_small(scipy.linalg.expm(np.triu(x, 1) + logs) - t, norm(t), dtype, 1)


@pytest.mark.kernel
@each_complex_dtype
@pytest.mark.parametrize(("m", "n"), [(1, 1), (1, 4), (5, 2), (16, 16), (131, 70)])
def test_sylvester(m, n, dtype):
    count = 11 if m <= 32 else 2
    a, b = (triangles(k, dtype, count) + 3 * np.eye(k, dtype=dtype) for k in (m, n))
    a, b = ((t * scales_for(t)).astype(dtype) for t in (a, b))
    c = normal(seeded(m, n), (count, m, n), dtype)
    for (x,) in both_ways(TRSYL, with_nan_below(a), with_nan_below(b), c):
        assert_small(wide(a) @ x + x @ wide(b) - c, (norm(a) + norm(b)) * norm(x), dtype, 1)


@pytest.mark.kernel
def test_sylvester_with_shared_matrices():
    a, b = triangles(3, "complex128", 4)[:, None], triangles(2, "complex128", 1)[0]
    c = normal(seeded(0), (4, 5, 3, 2), "complex128")
    x = np.asarray(TRSYL(a, b, c)[0])
    assert_small(a @ x + x @ b - c, (norm(a) + norm(b)) * norm(x), "complex128", 1)


def as_exported(kernel):
    return lambda *xs: jax.export.export(jax.jit(kernel))(*xs).call(*xs)


@pytest.mark.parametrize(
    "route", [pytest.param(lambda kernel: kernel, marks=pytest.mark.kernel), as_exported]
)
def test_known_answers(route):
    nan, below = np.full((2, 2), np.nan), complex(-4, -0.0)
    log4 = np.log(4) + np.pi * 1j
    cases = [  # A matrix, its root, and its logarithm.
        ([[1, 0], [0, 1]], [[1, 0], [0, 1]], [[0, 0], [0, 0]]),
        ([[1, 1e5], [0, 1]], [[1, 5e4], [0, 1]], [[0, 1e5], [0, 0]]),
        ([[-4, 4], [0, below]], [[2j, -1j], [0, 2j]], [[log4, -1], [0, log4]]),
        ([[0, 0], [0, 0]], [[0, 0], [0, 0]], nan),
        ([[0, 3], [0, 9]], [[0, 1], [0, 3]], nan),
        ([[0, 1], [0, 0]], nan, nan),
        ([[1, np.inf], [0, 1]], nan, nan),
        ([[np.nan, 0], [0, 1]], nan, nan),
    ]
    t, root, logarithm = (np.array(side, complex) for side in zip(*cases, strict=True))
    np.testing.assert_allclose(route(TRSQRT)(t)[0], root, rtol=1e-15)
    np.testing.assert_allclose(route(TRLOG)(t)[0], logarithm, rtol=1e-14)
    solvable = [True, True, True, False, False, False, False, False]
    x = route(TRSYL)(t, t, np.ones_like(t))[0]
    np.testing.assert_array_equal(np.isnan(x).all((1, 2)), np.logical_not(solvable))


@pytest.mark.kernel
@each_complex_dtype
def test_members_are_independent(dtype):
    t = triangles(6, dtype, 13 if support.EMULATING else 37)
    t[::5] = np.eye(6) + t[::5] / 50
    assert_members_independent(jax.jit(lambda t, u: (TRSQRT(t), TRLOG(t), TRSYL(t, u, u))), t, t)
