"""Balancing, powers, and the equations of Lyapunov and Riccati."""

import jax
import numpy as np
import pytest
import scipy.linalg

from jaxkernels.scipy import linalg
from support import adjoint, assert_small, each_dtype, norm, normal, seeded, to_numpy, wide
from support.process import run_python

pytestmark = pytest.mark.usefixtures("unoptimized")


@pytest.mark.kernel
@each_dtype
def test_balancing_makes_lapacks_choices(dtype):
    rng, reach = seeded(dtype), np.finfo(dtype).maxexp // 5
    scales = 2.0 ** rng.integers(-reach, reach, (40, 7, 1))
    kept = rng.random((40, 7, 7)) < np.linspace(0.1, 1, 40)[:, None, None]
    a = (normal(rng, (40, 7, 7), dtype) * kept * scales / scales.mT).astype(dtype)
    b, t = to_numpy(linalg.matrix_balance(a))
    assert (a @ t == t @ b).all()
    with np.errstate(invalid="ignore"):  # SciPy casts the factors to integers.
        expected = scipy.linalg.matrix_balance(a)
    assert (b == expected[0]).all() and (t == expected[1]).all()


@pytest.mark.parametrize("options", [{"permute": False}, {"scale": False}])
def test_balancing_options(options):
    a = np.array([[1, 0, 0], [3, 2, 1e4], [5, 1e-3, 4]])
    ours, theirs = (m.matrix_balance(a, separate=True, **options) for m in (linalg, scipy.linalg))
    jax.tree.map(np.testing.assert_array_equal, ours, theirs)


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_lyapunov_equations_are_solved_backward_stably(dtype):
    rng, n = seeded(dtype), 6
    a, q = normal(rng, (2, 5, n, n), dtype)
    basis = np.linalg.qr(a[0])[0]
    # An eigenvalue near -1 ruins the bilinear transformation, and a Jordan block any eigenvectors.
    a[1] = basis @ np.diag([-0.9999, 0.5, 0.3, 0.1, -0.2, 0.7]) @ adjoint(basis)
    a[2] = basis @ (0.9 * np.eye(n) + np.eye(n, k=1)) @ adjoint(basis)
    q[3] *= 1e-18
    a[4] *= 1e8
    x, m = wide(linalg.solve_discrete_lyapunov(a, q)), wide(a)
    assert_small(m @ x @ adjoint(m) - x + q, (1 + norm(a) ** 2) * norm(x), dtype, n)
    x = wide(linalg.solve_continuous_lyapunov(a, q))
    assert_small(m @ x + x @ adjoint(m) - q, norm(a) * norm(x), dtype, n)


def test_a_singular_lyapunov_equation_is_nan():
    a, q = np.stack([np.diag([1.0, -1]), np.diag([0.5, 0.25])]), np.ones((2, 2))
    for solve in linalg.solve_continuous_lyapunov, linalg.solve_discrete_lyapunov:
        assert np.isnan(solve(a, q)).all((1, 2)).tolist() == [True, False]


@pytest.mark.parametrize(("top", "bottom"), [(1, 3), (-7, 4), (3, 1)])
def test_powers_of_a_known_root(top, bottom):
    """The roots have small integers, so their powers are exact."""
    roots = np.array([[[8, 1, 0], [0, 8, 1], [0, 0, 8]], [[7, 2, 1], [-2, 7, 0], [1, 1, 5]]], float)
    scale = 2.0 ** (np.array([0, 72 // abs(top) // bottom]))[:, None, None]
    a = (np.linalg.matrix_power(roots, bottom) * scale**bottom).astype("float32")
    expected = np.linalg.matrix_power(roots, top) * scale**top
    x = np.asarray(linalg.fractional_matrix_power(a, top / bottom))
    assert x.dtype == ("float32" if bottom == 1 else "complex64")
    assert_small(x - expected, norm(expected), "float32", 3)


def test_powers_on_the_cut_and_of_singular_matrices():
    x = linalg.fractional_matrix_power(np.stack([np.diag([-4.0, 9]), np.ones((2, 2))]), 0.5)
    np.testing.assert_allclose(x[0], np.diag([2j, 3]), atol=1e-14)
    assert np.isnan(x[1]).all()


@pytest.mark.parametrize("t", [0, 1, 2])
def test_whole_powers_of_a_member_that_is_not_finite(t):
    a = np.array([[[2, 0], [0, np.inf]], [[2, 0], [0, 3]]])
    x = linalg.fractional_matrix_power(a, t)
    assert np.isnan(x[0]).all()
    np.testing.assert_array_equal(x[1], np.diag([2**t, 3**t]))


@pytest.mark.parametrize("t", [2, -2.5])
def test_powers_are_multiplied_in_full_precision(t):
    program = str(jax.make_jaxpr(lambda a: linalg.fractional_matrix_power(a, t))(np.eye(2)))
    assert program.count("dot_general") == program.count("precision=(Precision.HIGHEST") > 0


def refined(discrete, x, a, b, q, r):
    """Newton's method for one input, with residuals in extended precision."""
    x, a, b, q, r = (np.asarray(m, np.longdouble) for m in (x, a, b, q, r))
    for _ in range(4):
        if discrete:
            gain = b.T @ x @ a / (r + b.T @ x @ b)
            residual = a.T @ x @ a - x - a.T @ x @ b @ gain + q
            x = x + scipy.linalg.solve_discrete_lyapunov(wide(a - b @ gain).T, wide(residual))
        else:
            gain = b.T @ x / r
            residual = a.T @ x + x @ a - x @ b @ gain + q
            x = x - scipy.linalg.solve_continuous_lyapunov(wide(a - b @ gain).T, wide(residual))
    return wide(x)


def hard_plants(discrete):
    """Of order 2 with one input, of the kinds in the CAREX and DAREX collections."""
    eye, shift, second = np.eye(2), np.eye(2, k=1), np.array([[0.0], [1]])
    plants = [
        (shift, second, np.diag([1.0, 2]), 1),  # A singular a.
        (np.diag([2.0, -0.5]), [[1e-6], [0]], np.ones((2, 2)), 1),  # Barely stabilisable.
        (1e6 * shift, second, eye, 1),  # Badly scaled.
        ([[4, 3], [-4.5, -3.5]], [[1], [-1]], [[9, 6], [6, 4]], 1e6),
        ([[0.5, 1], [-1, 0.3]], second, eye, 1e-12),  # Cheap control.
        ([[0.5, 1], [-1, 0.3]], second, 1e200 * eye, 1e200),
        ([[0.5, 1e8], [-1e-8, 0.3]], [[1e4], [1e-4]], np.diag([1e-8, 1e8]), 1),
    ]
    if discrete:
        plants.append(([[2, -1], [1, 0]], [[1], [0]], np.diag([0.0, 1]), 0))  # A singular r.
    a, b, q, r = (np.array(x, float) for x in zip(*plants, strict=True))
    return a, b, q, r[:, None, None]


each_riccati = pytest.mark.parametrize("name", ["solve_continuous_are", "solve_discrete_are"])


@pytest.mark.kernel
@pytest.mark.filterwarnings("ignore:An ill-conditioned matrix", 'ignore:Input "a" has an eigen')
@each_riccati
def test_hard_riccati_equations(name):
    discrete = "discrete" in name
    plants = hard_plants(discrete)
    for x, a, b, q, r in zip(np.asarray(getattr(linalg, name)(*plants)), *plants, strict=True):
        unit = 1e200 if r.item() == 1e200 else 1  # SciPy fails at this scale.
        x, q, r = x / unit, q / unit, r / unit
        theirs = getattr(scipy.linalg, name)(a, b, q, r)
        exact = refined(discrete, theirs, a, b, q, r)
        assert norm(x - exact) <= max(10 * norm(theirs - exact), 1e-14 * norm(exact))


@pytest.mark.parametrize("x64", [False, True])
@each_riccati
def test_single_precision_keeps_ill_conditioned_solutions(name, x64):
    """One input for eight states gives condition numbers up to 1e9."""
    rng = seeded(name)
    a, b = normal(rng, (32, 8, 8), "float32"), normal(rng, (32, 8, 1), "float32")
    q, r = np.eye(8, dtype="float32"), np.eye(1, dtype="float32")
    with jax.enable_x64(x64):
        x = np.asarray(jax.vmap(getattr(linalg, name), (0, 0, None, None))(a, b, q, r))
    expected = getattr(scipy.linalg, name)(*map(wide, (a, b, q, r)))
    assert x.dtype == "float32" and (norm(x - expected) < 1e-5 * norm(expected)).all()


@each_riccati
def test_members_without_a_stabilising_solution_are_nan(name):
    a, b, q, r = (x.copy() for x in hard_plants("discrete" in name))
    turn = np.array([[0.6, 0.8], [-0.8, 0.6]])
    a[:2], b[0], b[1] = np.diag([2.0, 3]), [[1], [0]], turn[:, :1]
    a[1] = turn @ a[1] @ turn.T
    a[2], b[2] = [[0, 1], [-1, 0]], 0  # Poles on the border, which no input reaches.
    r[3] = np.nan if "discrete" in name else 0
    x = getattr(linalg, name)(a, b, q, r)
    assert np.isnan(x[:4]).all() and np.isfinite(x[4:]).all()


def test_descriptor_and_cross_terms_and_their_derivatives():
    rng, h = seeded(), 1e-6
    (a, e), (b, s) = normal(rng, (2, 3, 5, 5), "complex128"), normal(rng, (2, 5, 2), "complex128")
    operands = a, b, np.eye(5, dtype=complex) * 4, np.array([[3, 1j], [-1j, 2]]), 8 * e, s / 4
    tangents = tuple(normal(rng, x.shape, x.dtype) for x in operands)
    for t in tangents[2:4]:
        t += adjoint(t)
    x, dx = to_numpy(jax.jvp(linalg.solve_continuous_are, operands, tangents))
    expected, ahead, behind = (
        scipy.linalg.solve_continuous_are(
            *(m + step * t for m, t in zip(operands, tangents, strict=True))
        )
        for step in (0, h, -h)
    )
    assert (norm(x - expected) < 1e-11 * norm(x)).all() and (x == adjoint(x)).all()
    assert (norm(dx - (ahead - behind) / (2 * h)) < 1e-6 * norm(dx)).all()


def test_derivatives_of_a_power_and_of_balancing():
    a, da = np.array([[4.0, 64], [0.01, 9]]), normal(seeded(), (2, 2), "float64")
    x, dx = to_numpy(jax.jvp(lambda a: linalg.fractional_matrix_power(a, 0.5), (a,), (da,)))
    np.testing.assert_allclose(x @ dx + dx @ x, da, atol=1e-12)
    a, da = np.array([[1, 0, 0], [3, 2, 1e4], [5, 1e-3, 4]]), np.arange(9.0).reshape(3, 3)
    (_, t), (db, _) = to_numpy(jax.jvp(linalg.matrix_balance, (a,), (da,)))
    assert (t @ db == da @ t).all()


def test_errors_name_their_cause():
    a, b = np.eye(3), np.ones((3, 2))
    for error, message, call in [
        (
            ValueError,
            r"r must have shape \(..., 2, 2",
            lambda: linalg.solve_discrete_are(a, b, a, a),
        ),
        (ValueError, "q must have shape", lambda: linalg.solve_continuous_lyapunov(a, b)),
        (ValueError, "method must be", lambda: linalg.solve_discrete_lyapunov(a, a, "x")),
        (ValueError, "A must have shape", lambda: linalg.matrix_balance(b)),
        (TypeError, "t must be a real", lambda: linalg.fractional_matrix_power(a, 1j)),
        (ValueError, "t must be finite", lambda: linalg.fractional_matrix_power(a, np.inf)),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.any_jax
def test_the_example():
    assert "recovered the weights" in run_python("examples/lqr.py", "--plants", 16).stdout
