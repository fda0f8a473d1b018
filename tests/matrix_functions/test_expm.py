"""The exponential's kernels, against SciPy and known answers."""

import jax
import numpy as np
import pytest
import scipy.linalg

import support
from jaxkernels._src.primitives import exponential
from jaxkernels._src.primitives.exponential import EXPM_FRECHET
from jaxkernels.scipy.linalg import expm, expm_frechet
from support import assert_small, both_ways, each_dtype, families, norm, normal, seeded, wide
from support.contract import assert_members_independent

pytestmark = pytest.mark.kernel


def hard_matrices(n, dtype):
    """Each family at norms that need few terms, all of them, and several squarings."""
    stack = np.stack(list(families.hard(seeded(n, dtype), n, dtype).values()))
    stack = stack / np.maximum(np.linalg.norm(stack, 2, (-2, -1), keepdims=True), 1e-30)
    stack = np.concatenate([stack * size for size in (1e-18, 0.03, 0.2, -1.3, 9)]).astype(dtype)
    return stack[:: 1 if n <= 8 else 23 if support.EMULATING or n > 32 else 3]


def size_of(a):
    """A lower bound on the condition number of the exponential."""
    return np.maximum(np.linalg.norm(wide(a), 2, (-2, -1)), 1)


def in_extended_precision(a):
    """For norms up to 16. SciPy's own errors on the hard families exceed our bound."""
    scaled = a.astype(np.promote_types(a.dtype, np.longdouble)) / 32
    x = identity = np.eye(a.shape[-1])
    for k in range(17, 0, -1):
        x = identity + scaled @ x / k
    return np.linalg.matrix_power(x, 32)


@each_dtype
@pytest.mark.parametrize("n", (1, 2, 3, 8, 16, 23, 70))
def test_hard_families(n, dtype):
    a = hard_matrices(n, dtype)
    expected = in_extended_precision(a)
    for x in both_ways(expm, a):
        assert x.dtype == dtype
        assert_small(x - expected, norm(expected) * size_of(a), dtype, 1)


@each_dtype
@pytest.mark.parametrize("n", (3, 8, 50))
def test_frechet_derivative(n, dtype):
    a = hard_matrices(n, dtype)
    scales = np.resize(families.SCALES[np.finfo(dtype).dtype.itemsize], (len(a), 1, 1))
    e = normal(seeded(n), a.shape, dtype)
    pairs = zip(wide(a), wide(e), strict=True)
    expected = np.stack([scipy.linalg.expm_frechet(*pair)[1] for pair in pairs])
    scaled = (e * scales).astype(dtype)
    for x in both_ways(lambda a, e: expm_frechet(a, e, compute_expm=False), a, scaled):
        assert_small(wide(x) / scales - expected, norm(expected) * size_of(a), dtype, 1)


def test_one_matrix_with_many_directions():
    a, e = normal(seeded(1), (5, 5), "float64"), normal(seeded(2), (11, 5, 5), "float64")
    expected = np.stack([scipy.linalg.expm_frechet(a, direction)[1] for direction in e])
    assert_small(EXPM_FRECHET(a, e)[0] - expected, norm(expected), "float64", 5)


def test_rotation_gets_enough_squarings():
    angle = np.float32(7.8)
    cos, sin = np.cos(wide(angle)), np.sin(wide(angle))
    x = expm(np.array([[0, angle], [-angle, 0]]))
    np.testing.assert_allclose(x, [[cos, sin], [-sin, cos]], rtol=0, atol=1e-6)


@pytest.mark.parametrize("dtype", ("float32", "float64"))
def test_stiff_and_triangular_matrices(dtype):
    eps, e = np.finfo(dtype).eps, np.e
    lowest = -families.SCALES[np.dtype(dtype).itemsize][-1]
    cases = [
        ([[-1e6, 0], [0, -1]], [[0, 0], [0, 1 / e]]),
        ([[lowest, 0], [0, -1]], [[0, 0], [0, 1 / e]]),
        ([[1, 1e5], [0, -1]], [[e, 1e5 * np.sinh(1)], [0, 1 / e]]),
        ([[1, 0], [1e5, 2]], [[e, 0], [1e5 * (e * e - e), e * e]]),
        ([[-50, 1e5], [0, -50]], np.exp(-50) * np.array([[1, 1e5], [0, 1]])),
        ([[0, -lowest], [0, 0]], [[1, -lowest], [0, 1]]),
        ([[0, 0], [0, 0]], [[1, 0], [0, 1]]),
    ]
    a, expected = (np.array(side, dtype) for side in zip(*cases, strict=True))
    for x in both_ways(expm, a):
        np.testing.assert_allclose(x, expected, rtol=20 * eps)
        np.testing.assert_allclose(x.diagonal(0, 1, 2), expected.diagonal(0, 1, 2), rtol=2 * eps)


def test_slow_block_beside_a_fast_one_keeps_its_digits():
    a = scipy.linalg.block_diag([[-1e9, 1e8], [1e8, -1e9]], [[0, 1], [-1, 0]])
    rotation = [[np.cos(1), np.sin(1)], [-np.sin(1), np.cos(1)]]
    np.testing.assert_allclose(expm(a), scipy.linalg.block_diag(0, 0, rotation), atol=1e-14)


@each_dtype
@pytest.mark.parametrize("n", (3, 26))
def test_bad_members_are_nan_and_alone(n, dtype):
    count = 13 if n < 8 or not support.EMULATING else 6
    sizes = np.logspace(-3, 0.5, count)[:, None, None]
    a = (normal(seeded(n), (count, n, n), dtype) * sizes).astype(dtype)
    a[::4] = np.triu(a[::4])
    e = normal(seeded(n, 1), a.shape, dtype)
    assert_members_independent(expm_frechet, a, e)
    a[0, -1, 0], a[1, 0, 0], e[2, 0, 1] = np.nan, -np.inf, np.inf
    x, derivative = expm_frechet(a, e)
    assert np.isnan(x[:2]).all() and np.isfinite(x[2:]).all()
    assert np.isnan(derivative[:3]).all() and np.isfinite(derivative[3:]).all()


@pytest.mark.parametrize("dtype", ("float32", "float64"))
def test_overflow_is_not_finite(dtype):
    assert not np.isfinite(expm(np.full((3, 3), np.finfo(dtype).max, dtype))).any()


def test_too_large_for_shared_memory():
    a = normal(seeded(0), (2, 131, 131), "float32") / np.float32(100)
    expected = scipy.linalg.expm(wide(a))
    assert_small(wide(expm(a)) - expected, norm(expected), "float32", 1)


@pytest.mark.parametrize("devices", [1, 4])
def test_without_a_kernel_each_member_gets_its_own_squarings(devices, monkeypatch):
    monkeypatch.setattr(jax, "device_count", lambda: devices)
    angles = np.array([0.1, 40, 3000, 1e20, np.nan])[:, None, None]
    (x,) = jax.jit(lambda a: exponential._stock_expm(a))(angles * np.array([[0, 1], [-1, 0]]))
    expected = np.cos(angles) * np.eye(2) + np.sin(angles) * np.array([[0, 1], [-1, 0]])
    np.testing.assert_allclose(x[:3], expected[:3], atol=3000 * 8 * np.finfo(float).eps)
    assert np.isnan(x[3:]).all()
