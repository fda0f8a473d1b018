"""Derivatives where eigenvalues repeat or nearly do, against SciPy and known answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

from jaxkernels.scipy import linalg
from support import adjoint, assert_trees_close, families, normal, seeded, wide

N = 4
GAPS = (0, 1e-15, 1e-12, 1e-9, 1e-7, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1)

pytestmark = pytest.mark.any_jax


def clustered(dtype):
    """The identity, then matrices with three eigenvalues that close in on each other."""
    rng = seeded(dtype)
    spectra = (np.array([1, 1 + gap, 1 + 3 * gap, 2]) for gap in GAPS)
    stack = [np.eye(N), *(families.with_spectrum(rng, w, dtype) for w in spectra)]
    return np.stack(stack).astype(dtype)


def hermitian_direction(a):
    e = normal(seeded("direction"), a.shape, a.dtype)
    return e + adjoint(e)


def taylor_terms(reference, a, e):
    """The first two derivatives along e, from the function of a block-triangular matrix."""
    blocks = (
        np.kron(np.eye(3), x) + np.kron(np.eye(3, k=1), y)
        for x, y in zip(wide(a), wide(e), strict=True)
    )
    top = np.stack([reference(block)[:N] for block in blocks])
    return top[..., N : 2 * N], 2 * top[..., 2 * N :]


def two_derivatives(fn, a, e):
    def first(a):
        return jax.jvp(fn, (a,), (e,))[1]

    return jax.jit(lambda a: jax.jvp(first, (a,), (e,)))(a)


def hermitian(func):
    return lambda a: linalg.funm_hermitian(a, func)


@pytest.mark.filterwarnings("ignore:logm result may be inaccurate")
@pytest.mark.parametrize(
    ("fn", "reference", "dtype", "tolerances"),
    [
        (linalg.expm, scipy.linalg.expm, "float64", (1e-13, 1e-13)),
        (linalg.sqrtm, scipy.linalg.sqrtm, "float64", (1e-13, 1e-13)),
        (linalg.logm, scipy.linalg.logm, "float64", (1e-13, 1e-13)),
        (hermitian(jnp.log), scipy.linalg.logm, "complex128", (1e-11, 1e-8)),
        (hermitian(jnp.exp), scipy.linalg.expm, "float32", (2e-5, 1e-3)),
    ],
    ids=["expm", "sqrtm", "logm", "hermitian-log", "hermitian-exp"],
)
def test_at_repeated_eigenvalues(fn, reference, dtype, tolerances):
    a = clustered(dtype)
    e = hermitian_direction(a)
    results = two_derivatives(fn, a, e), taylor_terms(reference, a, e), tolerances
    for actual, expected, tolerance in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=tolerance * np.abs(expected).max())


def test_gradient_of_expm_is_the_adjoint_frechet_derivative():
    a, weights = normal(seeded(0), (2, N, N), "float64")
    gradient = jax.grad(lambda a: (linalg.expm(a) * weights).sum())(a)
    assert_trees_close(gradient, scipy.linalg.expm_frechet(a.T, weights)[1], 1e-14)


@pytest.mark.parametrize(
    ("fn", "expected"),
    [
        (linalg.sqrtm, lambda g: g / 2),
        (linalg.logm, lambda g: g),
        (lambda a: linalg.polar(a)[0], lambda g: (g - g.mT) / 2),
        (lambda a: linalg.polar(a)[1], lambda g: (g + g.mT) / 2),
        (hermitian(jnp.sqrt), lambda g: (g + g.mT) / 4),
    ],
    ids=["sqrtm", "logm", "polar-u", "polar-p", "hermitian"],
)
def test_gradient_of_a_batch_at_the_identity(fn, expected):
    weights = normal(seeded(0), (2, 3, 3), "float32")
    identity = np.broadcast_to(np.eye(3, dtype="float32"), weights.shape)
    gradient = jax.jit(jax.grad(lambda a: (fn(a).real * weights).sum()))(identity)
    assert_trees_close(gradient, expected(weights), 1e-6)


def test_gradient_of_sylvester_sums_over_a_broadcast_batch():
    a, b = clustered("float64")[:3], np.array([[1.0, -2], [2, 1]])
    c, weights = normal(seeded(0), (N, 2), "float64"), normal(seeded(1), (3, N, 2), "float64")

    def loss(b, c):
        return (linalg.solve_sylvester(a, b, c) * weights).sum()

    x = np.stack([scipy.linalg.solve_sylvester(m, b, c) for m in a])
    y = np.stack([scipy.linalg.solve_sylvester(a[i].T, b.T, weights[i]) for i in range(3)])
    assert_trees_close(jax.jit(jax.grad(loss, (0, 1)))(b, c), (-(x.mT @ y).sum(0), y.sum(0)), 1e-13)


def test_polar_of_a_real_matrix_with_one_zero_singular_value():
    a, e = np.diag([2.0, 1.0, 0.0]), normal(seeded(0), (3, 3), "float64")
    (u, _), (du, _) = jax.jit(lambda a: jax.jvp(linalg.polar, (a,), (e,)))(a)
    moved, s = np.asarray(u).T @ e, np.diag(a)
    expected = np.asarray(u) @ ((moved - moved.T) / (s + s[:, None] + np.eye(3)))
    np.testing.assert_allclose(du, expected, atol=1e-14)


def test_tangents_at_the_ends_of_the_range():
    scales = np.array([1, 1e-18, 1e30], "float32")[:, None, None]
    a = clustered("float32")[-2] * scales
    e = hermitian_direction(a[0]) * scales

    def functions(a):
        return linalg.logm(a), linalg.funm_hermitian(a, jnp.log), linalg.polar(a + e / 50)[0]

    tangents = jax.jit(lambda a: jax.jvp(functions, (a,), (e,))[1])(a)
    for tangent, tolerance in zip(tangents, (1e-5, 1e-3, 1e-5), strict=True):
        np.testing.assert_allclose(tangent[1:], tangent[np.array([0, 0])], atol=tolerance)


def test_hessian_in_the_matrix_and_a_parameter_of_func():
    a = clustered("float64")[[0, 1, -1]]
    e, weights = hermitian_direction(a), normal(seeded(1), a.shape, "float64")

    def hessian(exponential):
        def loss(p):
            return jnp.sin(exponential(a + p[0] * e, p[1]) * weights).sum()

        return jax.jit(jax.vmap(jax.jacrev(jax.grad(loss))))(np.array([[0, 0.7], [0, 0]]))

    actual = hessian(lambda a, t: linalg.funm_hermitian(a, lambda w: jnp.exp(t * w)))
    assert_trees_close(actual, hessian(lambda a, t: linalg.expm(t * a)), 1e-11)


def test_a_jump_between_eigenvalues_is_seen():
    a, e = np.diag([-1e-9, 1e-9, 1]), np.ones((3, 3))
    tangent = jax.jvp(hermitian(jnp.sign), (a,), (e,))[1]
    np.testing.assert_allclose(tangent, [[0, 1e9, 2], [1e9, 0, 0], [2, 0, 0]], rtol=1e-8)


def test_third_derivative_of_funm_hermitian_is_refused():
    def trace(t):
        return jnp.trace(linalg.funm_hermitian(t * np.eye(2), jnp.exp))

    with pytest.raises(NotImplementedError, match="second order"):
        jax.eval_shape(jax.grad(jax.grad(jax.grad(trace))), 1.0)
