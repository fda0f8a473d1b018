"""Arguments, errors, and the functions built on the factorisations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxkernels
from jaxkernels import linalg
from jaxkernels.lax import linalg as lax_linalg
from jaxkernels.scipy import linalg as scipy_linalg
from support import assert_trees_close, normal, positive_definite, seeded, well_conditioned
from support.contract import STOCK, gradient, reference

RNG = seeded("api")
A = well_conditioned(RNG, (2, 4, 4), "float64")
SPD = positive_definite(RNG, (2, 4, 4), "complex128")
B = normal(RNG, (2, 4, 3), "float64")
WHOLE = np.array([[2, 1], [1, 3]])

PROGRAMS = {
    "solve with a vector": lambda m: m.linalg.solve(A, B[0, :, 0]),
    "solve broadcasts both": lambda m: m.linalg.solve(A[:, None], np.stack([B[0]] * 3)),
    "solve promotes": lambda m: m.linalg.solve(A.astype("float32"), SPD),
    "int32": lambda m: m.linalg.inv(WHOLE.astype("int32")),
    "int64": lambda m: m.linalg.cholesky(WHOLE),
    "bool": lambda m: m.linalg.det(np.eye(4, dtype=bool)),
    "slogdet by qr": lambda m: m.linalg.slogdet(A, method="qr"),
    "matrix_power": lambda m: [m.linalg.matrix_power(A, p) for p in (-3, 0, 2)],
    "tensorinv": lambda m: m.linalg.tensorinv(A[0].reshape(4, 2, 2), 1),
    "tensorsolve": lambda m: m.linalg.tensorsolve(
        A[0].reshape(4, 2, 2), B[0, :, 0].reshape(2, 2), (0,)
    ),
    "cond": lambda m: [m.linalg.cond(A, p) for p in (None, 1, "fro", -np.inf)],
    "norm": lambda m: [m.linalg.norm(SPD, o, 1, True) for o in (None, 0, 1, 2, 3, -2, np.inf)],
    "matrix norms": lambda m: [m.linalg.matrix_norm(A, ord=o) for o in ("fro", 1, 2, "nuc")],
    "vector_norm": lambda m: [m.linalg.vector_norm(A, axis=x, ord=4) for x in (None, (0, 2))],
    "norm of nothing": lambda m: m.linalg.norm(np.zeros((0, 3))),
    "gradient of norm": lambda m: jax.grad(m.linalg.norm)(A),
    "lu": lambda m: [
        m.scipy.linalg.lu(x, p) for x in (B[0], B[0].T, SPD[0]) for p in (False, True)
    ],
    "positive solve": lambda m: m.scipy.linalg.solve(SPD, B, assume_a="pos", lower=True),
    "its gradient": lambda m: gradient(lambda a, b: m.scipy.linalg.solve(a, b, assume_a="pos"), 2)(
        SPD.real, B[..., 0]
    ),
    "gradient of det": lambda m: [gradient(m.linalg.det, 1)(A[:, :n, :n]) for n in (2, 3)],
    "vector triangular_solve": lambda m: m.lax.linalg.triangular_solve(SPD, SPD[:, 0]),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_matches_stock(name):
    with jax.numpy_dtype_promotion("standard"):
        actual = jax.jit(lambda: PROGRAMS[name](jaxkernels))()
    expected = reference(lambda: PROGRAMS[name](STOCK))
    single = any(x.dtype == "float32" for x in jax.tree.leaves(expected))
    assert_trees_close(actual, expected, 1e-6 if single else 1e-12)


def test_scipy_functions_take_lists_and_batches():
    np.testing.assert_allclose(
        scipy_linalg.cho_solve(scipy_linalg.cho_factor([[4.0]]), [2.0]), [0.5]
    )
    p, lower, upper = scipy_linalg.lu(B)
    np.testing.assert_allclose(p @ lower @ upper, B)


@pytest.mark.parametrize(
    ("x", "order", "expected"),
    [
        ([3e25, 4e25], None, 5e25),
        ([3e-25, 4e-25], 2, 5e-25),
        ([2e38, 2e38], None, 2e38 * 2**0.5),
        ([3e25j, 4e25], None, 5e25),
        ([[3e25], [4e25]], "fro", 5e25),
        ([1e20, 1e20], 3, 1e20 * 2 ** (1 / 3)),
        ([1e-30, 1e30], -2, 1e-30),
        ([0, 0], None, 0),
        ([np.inf, 1], None, np.inf),
        ([np.nan, np.inf], None, np.nan),
    ],
)
def test_norm_at_any_scale(x, order, expected):
    x = np.array(x, np.complex64 if np.iscomplexobj(x) else np.float32)
    np.testing.assert_allclose(linalg.norm(x, order), expected, rtol=1e-6)


def test_cond_of_a_singular_matrix_is_infinite():
    assert linalg.cond(np.zeros((3, 3)), 1) == np.inf


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: linalg.cholesky(B), ValueError, r"cholesky: a must have shape \(..., n, n\)"),
        (lambda: linalg.inv(A[0, 0]), ValueError, "inv: a must have shape"),
        (lambda: linalg.det(B), ValueError, "det: a must have shape"),
        (lambda: linalg.slogdet(A, method="svd"), ValueError, "method must be"),
        (lambda: linalg.solve(A, B[..., 0]), ValueError, r"solve: b must.*b\[..., None\]"),
        (lambda: linalg.solve(A, np.ones((3, 4, 1))), ValueError, r"a \(2,\) and b \(3,\)"),
        (lambda: linalg.solve([[1.0]], B), TypeError, "solve: a must be an array, got list"),
        (lambda: linalg.inv(jax.random.key(0)), TypeError, "inv: a must be numeric"),
        (lambda: linalg.matrix_power(A, 0.5), TypeError, "exponent n"),
        (lambda: linalg.tensorinv(B), ValueError, "tensorinv: the first 2 axes of a"),
        (lambda: linalg.tensorsolve(A, B), ValueError, "tensorsolve: a must"),
        (lambda: scipy_linalg.lu(A[0, 0]), ValueError, "lu: a must have shape"),
        (lambda: scipy_linalg.cho_solve((B, True), B), ValueError, "cho_solve: c must"),
        (lambda: scipy_linalg.lu_solve((A, jnp.arange(3)), B), ValueError, "piv must have shape"),
        (lambda: scipy_linalg.lu_solve((A, A[0, 0]), B), TypeError, "piv must hold integers"),
        (lambda: scipy_linalg.solve(A, B, assume_a="tri"), ValueError, "assume_a must be"),
        (lambda: scipy_linalg.solve_triangular(A, B, trans=3), ValueError, "trans must be"),
        (lambda: lax_linalg.lu(WHOLE), TypeError, "lu: x must be real or complex"),
        (lambda: lax_linalg.triangular_solve(A, SPD), TypeError, "b must have the dtype of a"),
        (lambda: lax_linalg.triangular_solve(A, B), ValueError, "triangular_solve: b must"),
        (lambda: lax_linalg.lu_pivots_to_permutation(WHOLE, 2), TypeError, "pivots must be int32"),
        (
            lambda: lax_linalg.lu_pivots_to_permutation(np.int32([0, 1]), 1),
            ValueError,
            "permutation_size",
        ),
    ],
)
def test_errors_name_the_argument(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_statuses_on_the_stock_route(dtype):
    a = positive_definite(seeded("route"), (5, 6, 6), dtype)
    a[1, 3], a[1, :, 3], a[2, 0, 0], a[3, 5, 4] = 0, 0, -1, np.nan
    program = jax.jit(lambda a: [f(a)[1] for f in (linalg.cholesky_ex, linalg.inv_ex)])
    statuses = jax.export.export(program)(a).call(a)
    assert [status.tolist() for status in statuses] == [[0, 4, 1, -1, 0], [0, 4, 0, -1, 0]]
