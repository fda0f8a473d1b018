import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

import jaxkernels
from jaxkernels import lax, linalg
from support import assert_trees_close, families, normal, seeded, to_numpy
from support.contract import reference

N = 4  # Of every matrix here, so that the tests share their compiled programs.
JORDAN = scipy.linalg.block_diag([[1.0, 1], [0, 1]], [[3, 1], [0, 5]])

pytestmark = pytest.mark.any_jax


def with_vectors(a):
    return lax.linalg.eig(a, enable_eigvec_derivs=True)


@jax.jit
def forward(a, da):
    return jax.jvp(with_vectors, (a,), (da,))


def largest_value(a):
    w = linalg.eigvals(a)
    return w[jnp.argmax(w.real)].real


def largest_vector(a):
    w, _, v = with_vectors(a)
    return jnp.abs(v[-1, jnp.argmax(w.real)]) ** 2


def power_sum(a):
    return (linalg.eigvals(a) ** 3).sum().real


value_gradient, vector_gradient, sum_gradient = (
    jax.jit(jax.grad(fn)) for fn in (largest_value, largest_vector, power_sum)
)


@jax.jit
def curvatures(a, da):
    return [jax.jvp(grad, (a,), (da,))[1] for grad in (value_gradient, sum_gradient)]


def direction(dtype="float64"):
    return normal(seeded("direction"), (N, N), dtype)


def difference(fn, a, da, h=1e-6):
    ahead, behind = (to_numpy(fn(a + step * da)) for step in (h, -h))
    return jax.tree.map(lambda p, q: (p - q) / (2 * h), ahead, behind)


def assert_gradient(gradient, fn, a):
    slope = (np.asarray(gradient) * direction()).sum()
    np.testing.assert_allclose(slope, difference(fn, a, direction()), rtol=1e-6)


def numpy_largest(a):
    w, v = np.linalg.eig(a)
    return w.real.max(), np.abs(v[-1, w.real.argmax()]) ** 2


def disguised(a):
    s = np.eye(N) + 0.3 * normal(seeded("basis"), (N, N), "float64")
    return s @ a @ np.linalg.inv(s)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_tangents_match_finite_differences(dtype):
    da = direction(dtype)
    for a in normal(seeded(), (5, N, N), dtype):
        (w, *vectors), tangents = to_numpy(forward(a, da))

        def aligned(moved, w=w, vectors=vectors):
            """The order of the values and the signs of the vectors are free."""
            values, *others = to_numpy(forward(moved, da)[0])
            order = np.abs(values[:, None] - w).argmin(0)
            pairs = zip((x[:, order] for x in others), vectors, strict=True)
            return [values[order], *(x * np.sign((x.conj() * v).sum(0).real) for x, v in pairs)]

        assert_trees_close(tangents, difference(aligned, a, da), 1e-7)


def test_tangents_match_jaxs_rule():
    a, da = normal(seeded(), (N, N), "complex128"), direction("complex128")

    def stock(a, da):
        return jax.jvp(lambda a: jax.lax.linalg.eig(a, enable_eigvec_derivs=True), (a,), (da,))

    with jaxkernels.enabled(only="eig"):  # For the same order and signs.
        assert_trees_close(forward(a, da), reference(stock, a, da), 1e-12)


def test_hessian_of_distinct_values():
    a = normal(seeded(), (N, N), "float64")
    assert np.iscomplex(np.linalg.eigvals(a)).any()
    exact = reference(jax.hessian(lambda a: jnp.trace(a @ a @ a)), a)
    assert_trees_close(jax.jit(jax.hessian(power_sum))(a), exact, 1e-12)
    expected = [difference(grad, a, direction()) for grad in (value_gradient, sum_gradient)]
    assert_trees_close(curvatures(a, direction()), expected, 1e-7)


@pytest.mark.parametrize("values", [(1, 1, 1, 1), (0, 0, 0, 0), (2, 2, -1, 5), (1, 1, 3, 3)])
def test_symmetric_functions_of_tied_values(values):
    for a in np.diag(np.float64(values)), disguised(np.diag(values)):
        np.testing.assert_allclose(sum_gradient(a), 3 * (a @ a).T, atol=1e-12)


def test_tied_values_get_no_plausible_second_derivative():
    for a in np.diag([2.0, 2, -1, 5]), disguised(np.diag([2.0, 2, -1, 5])):
        assert not np.isfinite(curvatures(a, direction())[1]).all()


def test_ties_among_other_values_do_no_harm():
    a = disguised(np.diag([2.0, 2, -1, 5]))
    assert_gradient(value_gradient(a), lambda a: numpy_largest(a)[0], a)
    assert_gradient(vector_gradient(a), lambda a: numpy_largest(a)[1], a)
    expected = difference(value_gradient, a, direction())
    assert_trees_close(curvatures(a, direction())[0], expected, 1e-7)
    (w, *_), (_, *tangents) = to_numpy(forward(a, direction()))
    for dv in tangents:
        assert np.array_equal(np.isfinite(dv).all(0), np.abs(w - 2) > 0.5)


@pytest.mark.parametrize("a", [JORDAN, JORDAN + np.eye(N, k=2), disguised(JORDAN)])
def test_a_simple_value_beside_a_jordan_block(a):
    assert_gradient(value_gradient(a), lambda a: numpy_largest(a)[0], a)
    if np.isfinite(gradient := vector_gradient(a)).all():
        assert_gradient(gradient, lambda a: numpy_largest(a)[1], a)


def test_a_jordan_block_gets_no_plausible_derivative():
    assert not np.isfinite(sum_gradient(JORDAN)).all()
    corner = np.zeros((N, N))
    corner[1, 0] = 1  # The double value splits like the square root of this.
    (w, *_), (dw, *vectors) = to_numpy(forward(JORDAN, corner))
    assert np.array_equal(np.isfinite(dw), w != 1)
    assert not any(np.isfinite(dv[:, w == 1]).any() for dv in vectors)


def test_entries_of_equal_size_keep_the_real_one_real():
    cyclic = np.roll(np.eye(N), 1, 0)
    (w, _, v), (dw, _, dv) = to_numpy(forward(cyclic, direction()))
    np.testing.assert_allclose(cyclic @ dv + direction() @ v, dv * w + v * dw, atol=1e-13)
    np.testing.assert_allclose((v.conj() * dv).sum(0).real, 0, atol=1e-13)
    assert ((v.imag == 0) & (np.abs(dv.imag) < 1e-13)).any(0).all()


def test_a_non_finite_member_has_non_finite_tangents():
    tangents = forward(np.where(np.eye(N, k=3), np.inf, JORDAN), direction())[1]
    assert not any(np.isfinite(x).any() for x in tangents)


def test_float32_at_any_scale_and_grading():
    a = disguised(families.with_spectrum(seeded(), np.float64([1, 2, 3, 4]), "float64"))
    da, expected = direction(), np.asarray(value_gradient(a))

    def in_order(a, da):
        (w, *vectors), (dw, *tangents) = to_numpy(forward(np.float32(a), np.float32(da)))
        order = np.argsort(w.real)
        return dw[order], [
            (v.conj() * dv)[:, order] for v, dv in zip(vectors, tangents, strict=True)
        ]

    dw, changes = in_order(a, da)
    np.testing.assert_allclose(dw[-1], (expected * da).sum(), rtol=1e-4)
    for scale in 1e-25, 1e30:
        scaled, actual = in_order(a * scale, da * scale)
        assert_trees_close([scaled / np.float32(scale), actual], [dw, changes], 1e-4)
    grades = np.logspace(0, 12, N)
    graded, actual = in_order(grades[:, None] * a / grades, grades[:, None] * da / grades)
    assert_trees_close(graded, dw, 1e-4)
    assert np.isfinite(actual).all()


@pytest.mark.parametrize(
    "fn, message",
    [
        (linalg.eig, "enable_eigvec_derivs=True"),
        (lambda a: lax.linalg.eig(a, compute_right_eigenvectors=False), "enable_eigvec_derivs"),
        (lax.linalg.schur, "schur has no derivative"),
        (lax.linalg.hessenberg, "hessenberg has no derivative"),
    ],
)
def test_what_has_no_derivative_says_so(fn, message):
    with pytest.raises(NotImplementedError, match=message):
        jax.jvp(fn, (JORDAN,), (JORDAN,))
