"""Sorted and generalised Schur forms, and generalised eigenproblems."""

import jax
import numpy as np
import pytest
import scipy.linalg
from pencil_support import (
    assert_equivalent,
    assert_generalized_schur,
    assert_quasi_triangular,
    hard_pencils,
)

from jaxkernels.scipy import linalg
from support import each_dtype, norm, normal, seeded, to_numpy, tolerance, wide
from support.contract import assert_members_independent

pytestmark = pytest.mark.usefixtures("unoptimized")
each_case = pytest.mark.parametrize(
    ("dtype", "n"),
    [("float32", 2), ("float32", 9), ("float64", 4), ("complex64", 5), ("complex128", 3)],
)


def assert_same_values(actual, expected, tol):
    distances = np.abs(actual[..., :, None] - expected[..., None, :]) / (
        1 + np.abs(expected[..., None, :]) ** 2
    )
    assert max(distances.min(-1).max(), distances.min(-2).max()) < tol


@pytest.mark.kernel
@each_case
def test_hard_pencils(dtype, n):
    a, b = hard_pencils(seeded(dtype, n), n, dtype)
    assert_generalized_schur(a, b, *to_numpy(linalg.qz(a, b)))
    s, t, _, _, q, z = to_numpy(linalg.ordqz(a, b, "lhp"))
    assert_generalized_schur(a, b, s, t, q, z)

    w, vl, vr = map(wide, linalg.eig(a, b, left=True, homogeneous_eigvals=True))
    a, b, alpha, beta = (
        x / np.where(norm(m) > 0, norm(m), 1)[:, None, None]
        for x, m in ((wide(a), a), (wide(b), b), (w[:, :1], a), (w[:, 1:], b))
    )
    bound = tolerance(dtype, n) * (np.abs(alpha) + np.abs(beta))
    assert (np.abs(a @ vr * beta - b @ vr * alpha) <= bound).all()
    assert (np.abs(a.mT @ vl.conj() * beta - b.mT @ vl.conj() * alpha) <= bound).all()
    np.testing.assert_allclose(np.linalg.norm([vl, vr], axis=-2), 1, rtol=tolerance(dtype, 1))


# An entry of k stands for 10^(|k| - 7), with the sign of k.
CYCLING = [
    (
        "0 -4 0 1 / 4 1 0 2 / -1 2 0 -6 / 4 0 -7 -2",
        "3 0 0 0 / 0 3 0 0 / 0 0 7 0 / 0 0 0 4",
    ),
    (
        "0 0 5 1 5 -1 / 0 0 0 0 2 -2 / 0 0 0 0 0 4 / 0 0 -1 0 5 0 / 0 -2 5 0 0 -5 / -2 0 0 -4 0 0",
        "7 0 0 0 0 0 / 0 1 0 0 0 0 / 0 0 1 0 0 0 / 0 0 0 2 0 0 / 0 0 0 0 3 0 / 0 0 0 0 0 2",
    ),
]


@pytest.mark.kernel
@pytest.mark.parametrize("pair", CYCLING, ids=["4", "6"])
def test_pencils_on_which_the_usual_shifts_cycle(pair):
    codes = np.array([[row.split() for row in text.split("/")] for text in pair], int)
    a, b = (np.sign(codes) * 10.0 ** (np.abs(codes) - 7)).astype("float32")
    assert_generalized_schur(a, b, *to_numpy(linalg.qz(a, b)))


@pytest.mark.kernel
def test_a_pencil_that_needs_a_whole_block_of_threads():
    a, b = normal(seeded(), (2, 1, 36, 36), "float64")
    s, t, alpha, beta, q, z = to_numpy(linalg.ordqz(a, b, "iuc"))
    assert_generalized_schur(a, b, s, t, q, z)
    assert_same_values(alpha / beta, scipy.linalg.eigvals(a, b), 1e-11)


@pytest.mark.kernel
def test_members_do_not_depend_on_their_neighbours():
    def everything(a, b):
        return linalg.ordqz(a, b, "iuc"), linalg.eig(a, b), linalg.schur(a, sort="lhp")

    assert_members_independent(jax.jit(everything), *hard_pencils(seeded(), 6, "float32"))


@pytest.mark.parametrize(
    "sort", ["lhp", "rhp", "iuc", "ouc", lambda alpha, beta: alpha.imag > 0.3 * beta.real]
)
def test_ordqz_puts_first_what_scipy_does(sort):
    a, b = normal(seeded(), (2, 5, 7, 7), "float64")
    b[0, :, 0] = 0
    _, _, alpha, beta, _, _ = to_numpy(linalg.ordqz(a, b, sort))
    assert (beta[0] == 0).sum() == 1
    tests = {
        "lhp": lambda x, y: (x.real < 0) & (y != 0),
        "rhp": lambda x, y: (x.real > 0) & (y != 0),
        "iuc": lambda x, y: abs(x) < abs(y),
        "ouc": lambda x, y: abs(x) > abs(y),
    }
    test = tests.get(sort, lambda x, y: abs(x.imag) > 0.3 * y)
    for i in range(len(a)):
        # Some builds of LAPACK leave a rounding error for the infinite eigenvalue's beta.
        x, y = scipy.linalg.ordqz(a[i], b[i], sort)[2:4]
        chosen = test(x, np.where(abs(y) < 1e-13, 0, y)).sum()
        assert test(alpha[i], beta[i]).tolist() == (np.arange(7) < chosen).tolist()


@pytest.mark.kernel
@each_dtype
def test_sorted_schur_form_of_hard_matrices(dtype):
    a = np.concatenate(hard_pencils(seeded(dtype), 6, dtype))
    t, z, count = to_numpy(linalg.schur(a, sort="lhp"))
    assert_equivalent(a, t, z, z)
    starts, diagonal = assert_quasi_triangular(t), np.diagonal(t, 0, -2, -1)
    assert (diagonal[:, 1:] == diagonal[:, :-1])[starts].all()
    assert ((diagonal.real < 0) == (np.arange(6) < count[:, None]))[:3].all()


@pytest.mark.parametrize(
    ("sort", "output"),
    [
        ("rhp", "real"),
        ("iuc", "real"),
        ("ouc", "complex"),
        (lambda re, im: im > 0.5, "real"),
        (lambda w: w.imag > 0.5, "complex"),
    ],
)
def test_schur_sorts_as_scipy_does(sort, output):
    a = normal(seeded(), (4, 6, 6), "float64")
    a[0] = np.diag([-2, 0, 1, 3, -1, 0.5])  # On the borders.
    for member, t, _, count in zip(a, *to_numpy(linalg.schur(a, output, sort=sort)), strict=True):
        expected, _, k = scipy.linalg.schur(member, output, sort=sort)
        assert count == k
        if k:
            assert_same_values(*(np.linalg.eigvals(x[:k, :k]) for x in (t, expected)), 1e-12)


def test_infinite_and_undefined_eigenvalues():
    a, b = np.diag([2.0, -1, 0]), np.diag([4.0, 0, 0])
    np.testing.assert_array_equal(linalg.eigvals(a, b).real, scipy.linalg.eigvals(a, b).real)
    slope = jax.grad(lambda b: linalg.eigvals(a[:2, :2], b)[0].real)(b[:2, :2])
    np.testing.assert_allclose(slope, np.diag([-2 / 16, 0]), atol=1e-15)


def test_without_b():
    a = normal(seeded(), (4, 4), "float64")
    w, v = to_numpy(linalg.eig(a, homogeneous_eigvals=True))
    np.testing.assert_allclose(a @ v * w[1], v * w[0], atol=1e-13)


def test_errors_name_their_cause():
    a = np.eye(3)
    for error, message, call in [
        (ValueError, r"B must have shape \(..., 3, 3\)", lambda: linalg.qz(a, a[:2])),
        (ValueError, "Use ordqz", lambda: linalg.qz(a, a, sort="lhp")),
        (ValueError, "output must be", lambda: linalg.ordqz(a, a, output="x")),
        (ValueError, "sort must be 'lhp'", lambda: linalg.schur(a, sort="left")),
        (TypeError, "a boolean for each", lambda: linalg.ordqz(a, a, lambda x, y: x)),
        (NotImplementedError, "no derivative", lambda: jax.jvp(linalg.qz, (a, a), (a, a))),
        (NotImplementedError, "no derivative", lambda: jax.jvp(linalg.eig, (a, a), (a, a))),
        (NotImplementedError, "stock JAX has no QZ", lambda: jax.export.export(linalg.qz)(a, a)),
    ]:
        with pytest.raises(error, match=message):
            call()
