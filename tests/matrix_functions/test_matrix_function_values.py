"""The functions that are built on decompositions: hard families, known answers and arguments."""

import inspect

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import pytest
import scipy.linalg

from jaxkernels.scipy import linalg
from support import adjoint, assert_small, each_dtype, families, norm, normal, seeded, wide
from support.contract import assert_members_independent

N = 6


def hard(dtype, without=()):
    named = families.hard(seeded(dtype), N, dtype)
    return families.at_every_scale((a for name, a in named.items() if name not in without), dtype)


def complex_of(dtype):
    return np.promote_types(dtype, np.complex64)


@each_dtype
def test_sqrtm_of_hard_families(dtype):
    a, _ = hard(dtype)
    x = linalg.sqrtm(a)
    assert x.dtype == complex_of(dtype)
    assert_small(wide(x) @ wide(x) - a, norm(x) ** 2, dtype, N)
    leftmost = np.linalg.eigvals(wide(x) / norm(x)[:, None, None]).real.min()
    assert leftmost > -np.sqrt(np.finfo(dtype).eps)


@each_dtype
def test_logm_of_hard_families(dtype):
    a, scales = hard(dtype, without=["rank-deficient"])
    x = linalg.logm(a)
    assert x.dtype == complex_of(dtype)
    back = scipy.linalg.expm(wide(x) - np.log(scales) * np.eye(N))
    assert_small(back - a / scales, norm(a / scales) * np.maximum(norm(x), 1), dtype, N)
    assert np.abs(np.linalg.eigvals(wide(x)).imag).max() < np.pi + 1e-3


@each_dtype
def test_polar_of_hard_families(dtype):
    a, scales = hard(dtype)
    u, p = map(wide, linalg.polar(a))
    assert_small(u @ p - a, norm(a), dtype, N)
    assert_small(adjoint(u) @ u - np.eye(N), 1, dtype, N)
    np.testing.assert_array_equal(p, adjoint(p))
    assert np.linalg.eigvalsh(p / scales).min() > -20 * N * np.finfo(dtype).eps


@each_dtype
def test_sylvester_of_hard_families(dtype):
    a, scales = hard(dtype)
    b = (normal(seeded(1), (len(a), 4, 4), dtype) * scales).astype(dtype)
    c = normal(seeded(2), (N, 4), dtype)
    x = linalg.solve_sylvester(a, b, c, tol=0)
    assert x.dtype == dtype
    assert_small(a @ wide(x) + wide(x) @ b - c, (norm(a) + norm(b)) * norm(x), dtype, N)


@each_dtype
def test_funm_hermitian_of_hard_families(dtype):
    a, _ = hard(dtype)
    h = (wide(a) + adjoint(a)) / 2
    x = linalg.funm_hermitian(a, jnp.abs)
    assert x.dtype == dtype
    w, v = np.linalg.eigh(h)
    assert_small(wide(x) - (v * np.abs(w)[:, None]) @ adjoint(v), norm(h), dtype, N)


def test_funm_hermitian_with_complex_values():
    a = families.with_spectrum(seeded(0), np.arange(4.0), "float64")
    x = linalg.funm_hermitian(a, lambda w: jnp.exp(jax.lax.complex(0 * w, w)))
    np.testing.assert_allclose(x, scipy.linalg.expm(1j * a), atol=1e-14)


@pytest.mark.parametrize("side", ("left", "right"))
@pytest.mark.parametrize("shape", [(5, 3), (3, 5)])
def test_polar_of_any_shape(shape, side):
    a = normal(seeded(shape), shape, "complex128")
    for actual, expected in zip(linalg.polar(a, side), scipy.linalg.polar(a, side), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-13)


@pytest.mark.parametrize("dtype", ("float32", "float64"))
def test_singular_and_nearly_singular_matrices(dtype):
    rng, eps = seeded(dtype), np.finfo(dtype).eps
    q = np.stack([families.unitary(rng, N, dtype) for _ in range(10)])
    nilpotent, defective = np.eye(N, k=1), scipy.linalg.block_diag(np.eye(2, k=1), np.eye(N - 2))
    no_root = np.concatenate([q[:5] @ nilpotent @ q[:5].mT, q[5:] @ defective @ q[5:].mT])
    projectors = np.concatenate([q[..., :2] @ q[..., :2].mT, np.ones((1, N, N)) / N])
    grades = np.logspace(0, -12, N)
    graded = grades[:, None] * (np.eye(N) + 0.1) * grades
    regular = [graded, np.diag(grades**2), np.eye(N) + 1e5 * nilpotent, -np.eye(N)]
    a = np.concatenate([no_root, [nilpotent], projectors, [np.zeros((N, N))], regular])
    # The batch of the hard families, whose programs are compiled already.
    root, logarithm = (
        np.asarray(f(np.resize(a, (count, N, N)).astype(dtype)))[: len(a)]
        for f, count in ((linalg.sqrtm, 30), (linalg.logm, 27))
    )
    assert np.isnan(root[:11]).all() and np.isnan(logarithm[:-4]).all()
    np.testing.assert_allclose(root[11:-4], a[11:-4], atol=4 * np.sqrt(eps))
    assert np.isfinite(root[-4:]).all() and np.isfinite(logarithm[-4:]).all()
    np.testing.assert_allclose(root[-1], 1j * np.eye(N), atol=eps)
    np.testing.assert_allclose(logarithm[-1], np.pi * 1j * np.eye(N), atol=4 * eps)


def test_sylvester_is_nan_within_the_tolerance():
    a, c = np.diag([1.0, 2.0]), np.ones((2, 2))
    b = np.stack([np.diag([gap - 1, 5.0]) for gap in (0, 1e-9, 1e-7)])
    x = linalg.solve_sylvester(a, b, c)
    assert np.isnan(x[:2]).all()
    np.testing.assert_allclose(x[2], scipy.linalg.solve_sylvester(a, b[2], c))
    assert np.isfinite(linalg.solve_sylvester(a, b, c, tol=1e-10)[1]).all()


def test_bad_members_are_nan_and_alone():
    @jax.jit
    def everything(a):
        functions = linalg.sqrtm(a), linalg.logm(a), linalg.funm_hermitian(a, jnp.ones_like)
        return *functions, *linalg.polar(a), linalg.solve_sylvester(a, a, a)

    a = normal(seeded(0), (19, 3, 3), "float32")
    assert_members_independent(everything, a)
    a[0, 2, 0], a[1, 1, 1] = np.nan, np.inf
    for x in everything(a):
        assert np.isnan(x[:2]).all() and np.isfinite(x[2:]).all()


@pytest.mark.parametrize("name", ["expm", "expm_frechet", "sqrtm", "polar", "solve_sylvester"])
def test_signature_and_result_types_are_those_of_jax(name):
    ours, twin = getattr(linalg, name), getattr(jax.scipy.linalg, name)

    def parameters(fn):
        return [(p.name, p.kind, p.default) for p in inspect.signature(fn).parameters.values()]

    assert ours is not twin and parameters(ours) == parameters(twin)
    count = {"expm_frechet": 2, "solve_sylvester": 3}.get(name, 1)
    operands = [np.eye(2, dtype="float32")] * count
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        assert jax.eval_shape(ours, *operands) == jax.eval_shape(twin, *operands)


def test_integers_are_promoted():
    np.testing.assert_allclose(linalg.expm(np.eye(2, k=1, dtype="int32")), [[1, 1], [0, 1]])


SQUARE, WIDE = np.eye(2), np.ones((2, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linalg.expm(WIDE), "expm: A must have shape"),
        (lambda: linalg.sqrtm(WIDE), "sqrtm: A must have shape"),
        (lambda: linalg.logm(np.ones(2)), "logm: A must have shape"),
        (lambda: linalg.expm_frechet(SQUARE, WIDE), "E must have the shape of A"),
        (lambda: linalg.polar(np.ones(2)), "polar: a must have shape"),
        (lambda: linalg.polar(SQUARE, "up"), "side must be"),
        (lambda: linalg.polar(SQUARE, method="newton"), "method must be"),
        (lambda: linalg.solve_sylvester(SQUARE, WIDE, WIDE), "B must have shape"),
        (lambda: linalg.solve_sylvester(SQUARE, SQUARE, WIDE), "C must have shape"),
        (lambda: linalg.solve_sylvester(SQUARE, SQUARE, SQUARE, method="lu"), "method must be"),
        (lambda: linalg.funm_hermitian(WIDE, jnp.exp), "a must have shape"),
        (lambda: linalg.funm_hermitian(SQUARE, jnp.sum), "elementwise"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
