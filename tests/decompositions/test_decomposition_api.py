"""Arguments, errors, and the functions built on the decompositions."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from decomposition_support import (
    assert_eigh,
    assert_qr,
    assert_svd,
    hard_batch,
    hard_matrices,
    hermitian,
    spoil,
)

import jaxkernels
from jaxkernels import linalg
from jaxkernels._src.primitives.fallbacks.checked_qr import checked_geqrf
from jaxkernels.lax import linalg as lax_linalg
from jaxkernels.scipy import linalg as scipy_linalg
from support import (
    assert_solves,
    assert_trees_close,
    families,
    normal,
    positive_definite,
    seeded,
    to_numpy,
)
from support.contract import STOCK, reference

RNG = seeded("api")
TALL = normal(RNG, (2, 5, 3), "complex128")
SQUARE = normal(RNG, (2, 3, 3), "complex128")
LOW_RANK = normal(RNG, (2, 5, 2), "float64") @ normal(RNG, (2, 2, 3), "float64")
B = normal(RNG, (5, 2), "float64")
WHOLE = np.array([[2, 1], [1, 3]])
REFLECTORS, TAU = (np.asarray(x) for x in np.linalg.qr(TALL, "raw"))
REFLECTORS = REFLECTORS.mT


def moduli(tree):
    return jax.tree.map(jnp.abs, tree)


PROGRAMS = {
    "qr": lambda m: [m.linalg.qr(TALL, x) for x in ("reduced", "full", "complete", "r", "raw")],
    "scipy qr": lambda m: [
        m.scipy.linalg.qr(TALL, mode=mode, pivoting=pivoting)
        for mode in ("full", "economic", "r")
        for pivoting in (False, True)
    ],
    "lax qr": lambda m: [m.lax.linalg.qr(TALL), m.lax.linalg.qr(TALL, pivoting=True)],
    "qr_multiply": lambda m: [
        m.scipy.linalg.qr_multiply(TALL, SQUARE[0], "left"),
        m.scipy.linalg.qr_multiply(TALL[0], TALL.mT, conjugate=True),
        m.scipy.linalg.qr_multiply(TALL[0], SQUARE[0, 0], "left", conjugate=True),
        m.scipy.linalg.qr_multiply(TALL[0].T, SQUARE[0, 0]),
        m.scipy.linalg.qr_multiply(TALL, TALL.mT, pivoting=True),
    ],
    "reflectors": lambda m: [
        m.lax.linalg.householder_product(REFLECTORS, TAU),
        m.lax.linalg.ormqr(REFLECTORS, TAU, TALL, transpose=True),
        m.lax.linalg.ormqr(REFLECTORS, TAU, TALL.mT, left=False),
    ],
    "eigh": lambda m: moduli(
        [
            m.linalg.eigh(SQUARE),
            m.linalg.eigh(SQUARE, "U", False),
            m.linalg.eigvalsh(SQUARE, symmetrize_input=False),
            m.lax.linalg.eigh(SQUARE, lower=False, symmetrize_input=False),
            m.lax.linalg.eigh(SQUARE, implementation=m.lax.linalg.EighImplementation.QR),
            m.scipy.linalg.eigh(SQUARE, lower=False),
            m.scipy.linalg.eigh(SQUARE, eigvals_only=True),
        ]
    ),
    "svd": lambda m: moduli(
        [
            m.linalg.svd(TALL[:, :4]),
            m.linalg.svd(SQUARE, hermitian=True),
            m.linalg.svd(SQUARE, compute_uv=False, hermitian=True),
            m.linalg.svdvals(TALL),
            m.scipy.linalg.svd(TALL, False),
            m.scipy.linalg.svd(TALL, compute_uv=False),
            m.lax.linalg.svd(TALL.mT, full_matrices=False),
            m.lax.linalg.svd(SQUARE, algorithm=m.lax.linalg.SvdAlgorithm.QR),
        ]
    ),
    "integers": lambda m: [m.linalg.eigvalsh(WHOLE), m.linalg.pinv(WHOLE.astype("int32"))],
    "pinv": lambda m: [
        m.linalg.pinv(LOW_RANK),
        m.linalg.pinv(TALL, np.array([0.01, 0.7])),
        m.linalg.pinv(TALL.mT, rcond=0.7),
        m.linalg.pinv(SQUARE, hermitian=True),
        m.linalg.pinv(np.zeros((2, 3))),
    ],
    "lstsq": lambda m: [
        m.linalg.lstsq(LOW_RANK[0], B, 1e-10)[:3],
        m.linalg.lstsq(TALL[0], B[:, 0]),
        m.linalg.lstsq(TALL[0], B, 0.7),
        m.linalg.lstsq(TALL[0].T, B[:3], -1)[::2],
        m.linalg.lstsq(np.zeros((5, 0)), B),
    ],
    "matrix_rank": lambda m: [
        m.linalg.matrix_rank(LOW_RANK),
        m.linalg.matrix_rank(TALL, np.array([0.1, 3])),
        m.linalg.matrix_rank(TALL[0], tol=3),
        m.linalg.matrix_rank(SQUARE, hermitian=True),
        m.linalg.matrix_rank(B[0]),
    ],
    "cond": lambda m: [m.linalg.cond(TALL, p) for p in (None, 2, -2)],
    "norms": lambda m: [
        *(m.linalg.norm(TALL, order, (2, 0), True) for order in (2, -2, "nuc")),
        m.linalg.norm(B, 2),
        m.linalg.matrix_norm(np.zeros((0, 3)), ord=2),
    ],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_matches_stock(name):
    with jax.numpy_dtype_promotion("standard"):
        actual = jax.jit(lambda: PROGRAMS[name](jaxkernels))()
    expected = reference(lambda: PROGRAMS[name](STOCK))
    assert_trees_close(actual, expected, 1e-6 if name == "integers" else 1e-12)


@pytest.mark.unfused
def test_enable_covers_every_matching_primitive():
    def program():
        stock = jax.lax.linalg
        return (
            PROGRAMS["reflectors"](STOCK),
            PROGRAMS["qr"](STOCK),
            moduli(
                [stock.eigh(SQUARE, lower=False, symmetrize_input=False), stock.svd(TALL[:, :4])]
            ),
            stock.svd(TALL, compute_uv=False),
        )

    expected = reference(program)
    with jaxkernels.enabled():
        assert_trees_close(reference(program), expected, 1e-12)
        served = {call.operation: call.kernel for call in jaxkernels.explain(program)}
        text = jax.jit(program).lower().as_text()
    assert set(served) == {"qr", "geqrf", "householder_product", "ormqr", "eigh", "svd"}
    assert set(re.findall(r"custom_call @(\w+)", text)) == set(served.values())


def test_enable_declines_what_asks_for_something_else():
    def program(a):
        stock = jax.lax.linalg
        return (
            stock.eigh(a, implementation=stock.EighImplementation.QR),
            stock.svd(a, algorithm=stock.SvdAlgorithm.QR),
        )

    with jaxkernels.enabled():
        assert [call.reason for call in jaxkernels.explain(program, SQUARE)] == [
            "the call asks for the QR implementation",
            "the call asks for the QR algorithm",
        ]


@pytest.mark.parametrize("m", [jaxkernels, STOCK], ids=["ours", "enabled"])
def test_subset_by_index(m):
    jaxkernels.enable()
    (w, v), (u, s, vh) = np.linalg.eigh(hermitian(SQUARE)), np.linalg.svd(TALL)
    actual = reference(
        lambda: moduli(
            [
                m.lax.linalg.eigh(SQUARE, subset_by_index=(1, 3)),
                tuple(m.linalg.svd(TALL, False, subset_by_index=(0, 2))),
                m.lax.linalg.svd(
                    TALL, full_matrices=False, compute_uv=False, subset_by_index=(1, 2)
                ),
            ]
        )
    )
    expected = [(v[..., 1:], w[:, 1:]), (u[..., :2], s[:, :2], vh[:, :2]), s[:, 1:2]]
    assert_trees_close(actual, jax.tree.map(np.abs, expected), 1e-12)


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_generalized_eigh(kind):
    b = positive_definite(seeded(), (3, 3), "complex128")
    w, v = to_numpy(scipy_linalg.eigh(SQUARE, b, type=kind))
    for member, values, vectors in zip(hermitian(SQUARE), w, v, strict=True):
        expected_values, expected = scipy.linalg.eigh(member, b, type=kind)
        assert_trees_close((values, abs(vectors)), (expected_values, abs(expected)), 1e-12)
    alone = scipy_linalg.eigh(SQUARE[0], np.stack([b, -b]), eigvals_only=True, type=kind)
    assert_trees_close(alone[0], w[0], 1e-12)
    assert np.isnan(alone[1]).all()


def test_hermitian_svd_of_singular_and_indefinite_matrices():
    a = np.stack([np.diag([0.0, -3, 2]), np.zeros((3, 3)), np.diag([-1.0, 1, -1])])
    assert_svd(a, *to_numpy(linalg.svd(a, hermitian=True)))


def test_eigh_averages_with_the_transpose():
    np.testing.assert_allclose(linalg.eigvalsh(np.array([[2.0, 0], [1, 2]])), [1.5, 2.5])


def test_lstsq_is_backward_stable():
    a = families.with_spectrum(seeded(), np.logspace(0, -12, 5), "float64")
    assert_solves(a, np.asarray(linalg.lstsq(a, a @ B)[0]), a @ B)


def test_lstsq_where_reciprocals_are_subnormal():
    a, b = np.float32([[1e38, 0], [5e37, 1e38]]), np.float32([1e38, 5e37])
    np.testing.assert_allclose(linalg.lstsq(a, b)[0], [1, 0], atol=1e-6)


def test_numpy_resid():
    for a in TALL[0].real, LOW_RANK[0]:
        residuals = linalg.lstsq(a, B, 1e-10, numpy_resid=True)[1]
        assert_trees_close(residuals, np.linalg.lstsq(a, B, 1e-10)[1], 1e-12)


def test_lstsq_decomposes_a_shared_matrix_once():
    (call,) = jaxkernels.explain(jax.vmap(linalg.lstsq, (None, 0)), B, np.ones((100, 5)))
    assert call.shapes == ((5, 2),)


@pytest.mark.parametrize("n", [3, 140])
def test_an_infinity_gives_nan_at_once(n):
    a = np.eye(n) + np.ones((2, n, n))
    a[0, 0, 0] = np.inf

    def program(a):
        return linalg.pinv(a), jax.vmap(linalg.lstsq)(a, a[..., 1])[0], linalg.matrix_norm(a, ord=2)

    for x in jax.jit(program)(a):
        assert np.isnan(x[0]).all() and np.isfinite(x[1]).all()


def test_cond_of_singular_matrices():
    a = np.stack([np.zeros((2, 2)), np.diag([1.0, 0]), np.diag([1.0, np.nan])])
    np.testing.assert_array_equal(linalg.cond(a), [np.inf, np.inf, np.nan])


def on_the_stock_route(fn, a):
    exported = jax.export.export(jax.jit(fn))(a)
    assert "@jaxkernels_" not in exported.mlir_module()
    return to_numpy(exported.call(a))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_the_stock_route_keeps_the_contract(dtype):
    def program(a):
        lower = jnp.where(np.tri(4, dtype=bool)[None], a[:, :4], np.nan)
        return linalg.qr(a, "complete"), linalg.eigh_ex(lower, "L", False), linalg.svd_ex(a)

    a = hard_batch(hard_matrices((6, 4), dtype), dtype)
    a[:, :4] = hermitian(a[:, :4])
    expected = np.r_[spoil(a), np.zeros(len(a) - 9)]
    a[3, 3, 3] = a[4, 3, 0] = np.inf
    good = expected == 0
    qr, *spectral = on_the_stock_route(program, a)
    assert_qr(a[good], *(x[good] for x in qr))
    assert_eigh(a[good, :4], *(x[good] for x in spectral[0][0]))
    assert_svd(a[good], *(x[good] for x in spectral[1][0]))
    for result, status in spectral:
        assert np.array_equal(status, expected) and all(np.isnan(x[~good]).all() for x in result)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_stock_qr_is_redone_where_a_reflector_is_not_unitary(dtype, monkeypatch):
    stock_qr = jnp.linalg.qr
    monkeypatch.setattr(jnp.linalg, "qr", lambda a, mode: [x * 1.01 for x in stock_qr(a, mode)])
    a = hard_batch(hard_matrices((7, 5), dtype), dtype)
    a = a[np.tril(a, -1).any((1, 2))]  # The others have no reflector to spoil.
    qr, tau = jax.jit(checked_geqrf)(a)
    q = jaxkernels.lax.linalg.householder_product(qr, tau)
    assert_qr(a, np.asarray(q), np.triu(qr[:, :5]))


@pytest.mark.parametrize("shape", [(2, 3, 0), (2, 0, 3), (0, 3, 3)])
def test_empty_matrices_on_the_stock_route(shape):
    def program(a):
        k = min(shape[1:])
        forms = [linalg.qr(a, mode) for mode in ("complete", "r", "raw")]
        return forms, linalg.svd_ex(a), linalg.svdvals(a), linalg.eigh_ex(a[:, :k, :k])

    a = np.zeros(shape)
    assert_trees_close(on_the_stock_route(program, a), jax.jit(program)(a), 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: linalg.qr(B[0]), ValueError, r"qr: a must have shape \(..., m, n\)"),
        (lambda: linalg.qr(B, "economic"), ValueError, "qr: mode must be"),
        (lambda: scipy_linalg.qr(B, mode="raw"), ValueError, "qr: mode must be"),
        (lambda: scipy_linalg.qr_multiply(B, B), ValueError, "c must have 5 columns"),
        (lambda: linalg.eigh(B), ValueError, r"eigh: a must have shape \(..., n, n\)"),
        (lambda: linalg.eigvalsh(WHOLE, "l"), ValueError, "eigvalsh: UPLO must be"),
        (lambda: scipy_linalg.eigh(SQUARE, TALL), ValueError, "eigh: b must have shape"),
        (lambda: scipy_linalg.eigh(SQUARE, type=4), ValueError, "eigh: type must be"),
        (lambda: scipy_linalg.eigh(SQUARE, eigvals=(0, 1)), NotImplementedError, "eigvals"),
        (lambda: lax_linalg.eigh(WHOLE, symmetrize_input=False), TypeError, "x must be real or"),
        (lambda: lax_linalg.eigh(SQUARE, subset_by_index=(2, 4)), ValueError, "end <= 3"),
        (lambda: lax_linalg.eigh(SQUARE, subset_by_index=(2,)), TypeError, "pair of integers"),
        (lambda: linalg.svd(B, subset_by_index=(0, 1)), ValueError, "full_matrices=False"),
        (lambda: linalg.svd(B, hermitian=True), ValueError, r"a must have shape \(..., n, n\)"),
        (lambda: linalg.svdvals([[1.0]]), TypeError, "svdvals: x must be an array"),
        (lambda: lax_linalg.householder_product(B.T, B[0]), ValueError, "as many rows"),
        (lambda: lax_linalg.householder_product(B, B[:, 0]), ValueError, "taus must have shape"),
        (lambda: lax_linalg.ormqr(B, B[0], B.T), ValueError, r"c must have shape \(..., 5, k\)"),
        (lambda: lax_linalg.ormqr(B, TAU[0, :2], B), TypeError, "taus must have the dtype of a"),
        (lambda: linalg.pinv(B, 0.1, rcond=0.1), ValueError, "only one of rtol and rcond"),
        (lambda: linalg.pinv(TALL, np.ones(3)), ValueError, r"rtol \(3,\) do not broadcast"),
        (lambda: linalg.matrix_rank(B, 0.1, tol=0.1), ValueError, "only one of rtol and tol"),
        (lambda: linalg.lstsq(B, B.T), ValueError, "b must have as many rows"),
        (lambda: linalg.lstsq(LOW_RANK, B), TypeError, "For a batch, use vmap"),
    ],
)
def test_errors_name_the_argument(call, error, message):
    with pytest.raises(error, match=message):
        call()
