"""Derivatives are finite where the results in use have one, and not plausible elsewhere."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxkernels import linalg
from jaxkernels.lax import linalg as lax_linalg
from jaxkernels.scipy import linalg as scipy_linalg
from support import assert_trees_close, families, normal, positive_definite, seeded, to_numpy
from support.contract import loss

pytestmark = pytest.mark.any_jax


def with_values(values, shape, dtype="float64"):
    rng, k = seeded(*values), len(values)
    u, v = (families.unitary(rng, side, dtype)[:, :k] for side in shape)
    return (u * values) @ v.T.conj()


def difference(fn, a, t, h=1e-6):
    return jax.tree.map(lambda p, q: (p - q) / (2 * h), *to_numpy((fn(a + h * t), fn(a - h * t))))


def check_first_order(fn, *points):
    """Both modes agree with differences, at points of one shape."""
    t = normal(seeded("tangent"), points[0].shape, points[0].dtype)
    program = jax.jit(lambda a: (*jax.jvp(fn, (a,), (t,)), *jax.value_and_grad(loss(fn))(a)))
    for a in points:
        _, forward, _, backward = to_numpy(program(a))
        expected, slope = difference(lambda a: program(a)[::2], a, t)
        assert_trees_close(forward, expected, 1e-6)
        np.testing.assert_allclose((backward * t).real.sum(), slope, rtol=1e-6, atol=1e-8)


def check_second_order(fn, *points, every_mode=False):
    """Reverse over reverse, or all four orders of the modes, agree with differences."""
    t = normal(seeded("tangent"), points[0].shape, points[0].dtype)

    def forward(fn):
        return lambda a: jax.jvp(fn, (a,), (t,))[1]

    def reverse(fn):
        return lambda a: (jax.grad(fn)(a) * t).real.sum()

    modes = (reverse, forward) if every_mode else (reverse,)

    @jax.jit
    def program(a):
        second = [outer(inner(loss(fn)))(a) for outer in modes for inner in modes]
        return (loss(fn)(a), reverse(loss(fn))(a)), second

    for a in points:
        (_, first), second = to_numpy(program(a))
        slope, curvature = difference(lambda a: program(a)[0], a, t)
        np.testing.assert_allclose(first, slope, rtol=1e-6)
        np.testing.assert_allclose(second, curvature, rtol=1e-5, equal_nan=False)


def projector(v):
    return jnp.outer(v, v.conj())


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_one_eigenvector_while_other_values_repeat(dtype):
    def last(a):
        w, v = linalg.eigh(a)
        return w[-1], projector(v[:, -1])

    values = [0, 0, 1, 1, 3.0]
    rotated = families.with_spectrum(seeded(), values, dtype)
    check_second_order(last, np.diag(values).astype(dtype), rotated, every_mode=dtype == "float64")


@pytest.mark.parametrize(("shape", "dtype"), [((7, 5), "float64"), ((5, 7), "complex128")])
def test_one_singular_pair_while_other_values_repeat_or_vanish(shape, dtype):
    def first(a):
        u, s, vh = linalg.svd(a)
        return s[0], jnp.outer(u[:, 0], vh[0])

    values = [3.0, 1, 1, 0, 0]
    diagonal = np.eye(shape[0], 5) * values @ np.eye(5, shape[1], dtype=dtype)
    check_second_order(
        first, diagonal, with_values(values, shape, dtype), every_mode=dtype == "float64"
    )


@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (2, 3)])
def test_a_unique_null_vector(shape):
    diagonal = np.eye(*shape) * [1, 1, 0]
    rotated = with_values([2.0, 1], shape)
    check = check_first_order if shape[0] > shape[1] else check_second_order
    check(lambda a: projector(linalg.svd(a).Vh[-1]), diagonal, rotated)


def test_symmetric_functions_of_repeated_values():
    def functions(a):
        return jnp.log(linalg.eigvalsh(a)).sum(), linalg.norm(a, "nuc"), linalg.eigh(a)[0].prod()

    check_first_order(functions, np.eye(3), np.diag([2.0, 2, 1]))


def test_tied_vectors_have_no_plausible_derivative():
    def exponential(a):
        w, v = linalg.eigh(a)
        return (v * jnp.exp(w)[None]) @ v.T

    def polar(a):
        u, _, vh = linalg.svd(a)
        return u @ vh

    def null_vector(a):
        return linalg.svd(a[:, :1]).U[:, -1]

    t = normal(seeded(), (3, 3), "float64")
    functions = exponential, polar, null_vector
    program = jax.jit(
        lambda a: [(jax.grad(loss(f))(a), jax.jvp(f, (a,), (t,))[1]) for f in functions]
    )
    for a in np.eye(3), families.with_spectrum(seeded(), [1, 1, 0.5], "float64"):
        assert not any(np.isfinite(x).all() for x in jax.tree.leaves(program(a)))


@pytest.mark.parametrize("values", [linalg.eigvalsh, linalg.svdvals])
def test_tied_values_have_no_plausible_second_derivative(values):
    t = normal(seeded(), (3, 3), "float64")

    @jax.jit
    def program(a):
        # At 1 the gradient for a value is zero, as it would be if the value were not used.
        gradient = jax.grad(lambda a: (jnp.log(values(a)) ** 2).sum())
        return (
            jax.jvp(gradient, (a,), (t,))[1],
            jax.grad(lambda a: (gradient(a) * t).sum())(a),
            jax.hessian(lambda a: (values(a) ** 2).sum())(a)[0, 1, 0, 1],
        )

    for a in np.eye(3), np.diag([2.0, 2, 3]):
        assert not any(np.isfinite(x).all() for x in program(a))


def test_tangents_at_any_scale():
    rng, dtype = seeded("scale"), "complex64"
    a, t, b = (normal(rng, shape, dtype) for shape in ((4, 3), (4, 3), (4,)))

    def functions(a, scale):
        """Results of size 1."""
        (u, s, vh), (w, v), (q, r) = linalg.svd(a), linalg.eigh(a[:3]), linalg.qr(a)
        vectors = jnp.outer(u[:, 1], vh[1]), projector(u[:, 3]), projector(v[:, 0]), q
        x = linalg.lstsq(a, b * scale.astype(dtype))[0]
        inverse = linalg.pinv(a).real * scale
        return *vectors, s / scale, w / scale, r.real / scale, inverse, x

    @jax.jit
    def program(scale):
        def fn(unit):
            return functions(unit * scale.astype(dtype), scale)

        return jax.jvp(fn, (a,), (t,))[1], jax.grad(loss(fn))(a)

    expected = program(np.float32(1))
    for scale in 1e-25, 1e25:
        assert_trees_close(program(np.float32(scale)), expected, 1e-3)


@pytest.mark.parametrize("uplo", ["L", "U"])
def test_eigh_of_one_triangle(uplo):
    def decompose(a):
        w, v = linalg.eigh(a, uplo, symmetrize_input=False)
        return w, projector(v[:, 0]), linalg.eigvalsh(a, uplo, symmetrize_input=False)

    a = normal(seeded(), (3, 3), "complex128")
    assert_trees_close(jax.jit(lambda a: jax.jvp(decompose, (a,), (a,))[0])(a), decompose(a), 1e-14)
    check_first_order(decompose, a)


def test_generalized_eigh():
    def lowest(pair):
        w, v = scipy_linalg.eigh(*pair)
        return w, projector(v[:, 0])

    check_first_order(lowest, positive_definite(seeded(), (2, 3, 3), "complex128"))


def test_values_alone_and_hermitian_svd():
    def functions(a):
        u, s, vh = linalg.svd(a[:3], hermitian=True)
        return linalg.svdvals(a), linalg.eigvalsh(a[:3]), s, jnp.outer(u[:, 0], vh[0])

    check_second_order(functions, normal(seeded(), (4, 3), "complex128"))


@pytest.mark.parametrize(
    ("shape", "dtype"), [((4, 4), "float64"), ((5, 3), "complex128"), ((3, 5), "complex128")]
)
def test_reflectors(shape, dtype):
    a = normal(seeded(shape), shape, dtype)
    check_first_order(lambda a: (linalg.qr(a, "raw"), linalg.qr(a, "r"), linalg.qr(a).Q), a)


def test_products_of_reflectors():
    def functions(x):
        a, tau, b = x[:, :3], x[:2, 3], x[:, 4:]
        return (
            lax_linalg.householder_product(a, tau),
            lax_linalg.ormqr(a, tau, b),
            lax_linalg.ormqr(a, tau, b.T, left=False, transpose=True),
        )

    x = normal(seeded(), (4, 6), "complex128") / 2
    check_second_order(functions, x)
    x[0, 3] = 0
    check_first_order(functions, x)


def test_qr_before_its_first_zero_pivot():
    a = normal(seeded(), (5, 3), "float64") * [1, 0, 1]

    def leading(a):
        q, r = linalg.qr(a, "complete")
        return q[:, 0], r[0]

    check_first_order(leading, a)
    gradient = jax.jit(jax.grad(lambda a: linalg.qr(a).Q[:, 1].sum()))(a)
    assert not np.isfinite(gradient).all()


def test_qr_of_a_real_square_matrix_whose_last_pivot_is_zero():
    check_first_order(linalg.qr, normal(seeded(), (3, 3), "float64") * [1, 1, 0])


@pytest.mark.parametrize(("shape", "dtype"), [((5, 4), "complex128"), ((4, 5), "float64")])
def test_pinv_and_lstsq_with_repeated_and_dropped_values(shape, dtype):
    b = normal(seeded(), (shape[0], 2), dtype)

    def functions(a):
        return linalg.pinv(a, 0.2), linalg.lstsq(a, b, 0.2)[:2]

    spectra = [1, 1, 1, 1], [2, 2, 0, 0], [1, 1, 0.1, 0.1], [2, 1, 0.3, 0]
    points = [with_values(values, shape, dtype) for values in spectra]
    check_second_order(functions, np.eye(*shape, dtype=dtype), *points)


def test_hermitian_pinv():
    a = families.with_spectrum(seeded(), [1, -1, 1, 0], "complex128")
    check_first_order(lambda a: linalg.pinv(a, 0.1, hermitian=True), a)
