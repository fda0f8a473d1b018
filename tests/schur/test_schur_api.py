import inspect
import re

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import pytest
import scipy.linalg
from jax.lax.linalg import EigImplementation
from schur_support import (
    assert_eigenvectors,
    assert_same_values,
    assert_schur_form,
    assert_similar,
    hard_batch,
    schur_values,
    spoil,
    two_dtypes,
)

import jaxkernels
from jaxkernels import lax, linalg
from jaxkernels._src.primitives.schur import GEES, GEHRD, geev
from jaxkernels.scipy import linalg as scipy_linalg
from support import adjoint, assert_trees_close, normal, seeded, to_numpy
from support.contract import like_stock

TWINS = [
    (ours, twin, name)
    for ours, twin, names in [
        (linalg, jnp.linalg, ["eig", "eigvals"]),
        (lax.linalg, jax.lax.linalg, ["eig", "schur", "hessenberg"]),
        (scipy_linalg, jax.scipy.linalg, ["schur", "hessenberg", "rsf2csf"]),
    ]
    for name in names
]
each_twin = pytest.mark.parametrize(
    "ours, twin",
    [(getattr(ours, name), getattr(twin, name)) for ours, twin, name in TWINS],
    ids=[f"{twin.__name__}.{name}" for _, twin, name in TWINS],
)
A = normal(seeded(), (2, 3, 3), "float64")


def types(fn, *operands, **options):
    return jax.tree.map(
        lambda x: (x.shape, x.dtype), jax.eval_shape(lambda *xs: fn(*xs, **options), *operands)
    )


@each_twin
def test_signature_and_result_types_are_jaxs(ours, twin):
    def parameters(fn):
        return [(p.name, p.kind, p.default) for p in inspect.signature(fn).parameters.values()]

    # SciPy's other parameters of schur follow JAX's.
    shared = parameters(ours)[: 2 if twin is jax.scipy.linalg.schur else None]
    assert ours is not twin and shared == parameters(twin)
    for dtype in "float32", "complex128":
        operands = [A.astype(dtype)] * (2 if twin.__name__ == "rsf2csf" else 1)
        with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
            expected = types(twin, *operands)
        assert types(ours, *operands) == expected


@pytest.mark.parametrize(
    "namespace, name, options",
    [
        ("lax", "eig", {"compute_left_eigenvectors": False}),
        ("lax", "eig", {"compute_left_eigenvectors": False, "compute_right_eigenvectors": False}),
        ("lax", "schur", {"compute_schur_vectors": False}),
        ("scipy", "schur", {"output": "complex"}),
        ("scipy", "hessenberg", {"calc_q": True}),
    ],
)
def test_options_choose_jaxs_results(namespace, name, options):
    ours = getattr(lax.linalg if namespace == "lax" else scipy_linalg, name)
    twin = getattr(getattr(jax, namespace).linalg, name)
    assert types(ours, A, **options) == types(twin, A, **options)


def test_integers_and_half_precision():
    integers, half = np.int32([[0, -4], [1, 0]]), jnp.bfloat16(np.eye(2))
    assert types(linalg.eigvals, integers) == types(linalg.eigvals, half) == ((2,), "complex64")
    assert types(scipy_linalg.schur, integers) == [((2, 2), "float32")] * 2
    assert types(scipy_linalg.schur, half) == [((2, 2), jnp.bfloat16)] * 2
    assert types(scipy_linalg.schur, half, output="complex") == [((2, 2), "complex64")] * 2
    assert types(scipy_linalg.hessenberg, half, calc_q=True) == (((2, 2), jnp.bfloat16),) * 2
    assert types(scipy_linalg.rsf2csf, half, half) == (((2, 2), "complex64"),) * 2


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: linalg.eig(A[..., :2]), ValueError, r"eig: a must have shape \(..., n, n\)"),
        (lambda: linalg.eigvals(A[0, 0]), ValueError, "eigvals: a must have shape"),
        (lambda: linalg.eig_ex([[1.0]]), TypeError, "eig_ex: a must be an array"),
        (lambda: lax.linalg.eig(np.int32(A)), TypeError, "eig: x must be real or complex"),
        (lambda: lax.linalg.schur(A, sort_eig_vals=True), NotImplementedError, "sort_eig_vals"),
        (lambda: lax.linalg.hessenberg(A[..., :2]), ValueError, "hessenberg: a must have shape"),
        (lambda: scipy_linalg.schur(A, "upper"), ValueError, "output must be 'real' or 'complex'"),
        (lambda: scipy_linalg.rsf2csf(A, np.eye(2)), ValueError, "Z must have the order of T"),
        (lambda: scipy_linalg.rsf2csf(A, A[[0, 0, 0]]), ValueError, "do not broadcast"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_naming_an_implementation_selects_jaxs_own():
    options = {"implementation": EigImplementation.LAPACK}
    with jaxkernels.enabled():
        (call,) = jaxkernels.explain(lax.linalg.eig, A, **options)
    assert call.reason == "the call asks for the LAPACK implementation"
    with pytest.warns(DeprecationWarning, match="use_magma"):
        w, _, vr = to_numpy(lax.linalg.eig(A, use_magma=False))
    assert_eigenvectors(A, w, vr)


@two_dtypes
def test_the_stock_route_keeps_the_contract(dtype):
    a = hard_batch(5, dtype)
    expected = np.concatenate([spoil(a), np.zeros(len(a) - 9, np.int32)])
    good = expected == 0

    @jax.jit
    def program(a):
        return geev(a, left=True, right=True), GEES(a, vectors=True), GEHRD(a)

    exported = jax.export.export(program, platforms=["cpu"])(a)
    assert "@jaxkernels_" not in exported.mlir_module()
    results = exported.call(jax.device_put(a, jax.devices("cpu")[0]))
    (w, vl, vr, eig_status), (t, z, status), (h, _) = to_numpy(results)
    assert np.array_equal(eig_status, expected) and np.array_equal(status, expected)
    assert all(np.isnan(x[~good]).all() for x in (w, vl, vr, t, z))
    assert np.array_equal(np.isfinite(h).all((-2, -1)), good)
    assert_eigenvectors(a[good], w[good], vr[good])
    assert_eigenvectors(adjoint(a[good]), w[good].conj(), vl[good])
    assert_similar(a[good], t[good], z[good])


def test_the_stock_route_takes_empty_matrices():
    def program(a):
        return linalg.eig_ex(a), lax.linalg.schur(a), lax.linalg.hessenberg(a)

    empty = jax.device_put(np.zeros((2, 0, 0)), jax.devices("cpu")[0])
    exported = jax.export.export(jax.jit(program), platforms=["cpu"])(empty)
    assert_trees_close(exported.call(empty), jax.jit(program)(empty), 0)


@pytest.mark.parametrize("n", [0, 1, 2, 6])
def test_hessenberg_matches_scipy(n):
    a = normal(seeded(n), (2, n, n), "float64")
    expected = tuple(scipy.linalg.hessenberg(a, calc_q=True)) if n else (a, a)
    assert_trees_close(scipy_linalg.hessenberg(a, calc_q=True), expected, 1e-13)


def test_complex_schur_form_of_a_real_matrix():
    t, z = to_numpy(scipy_linalg.schur(A, "complex"))
    assert t.dtype == "complex128"
    assert_schur_form(t)
    assert_similar(A, t, z)


@pytest.mark.parametrize("n, dtype", [(1, "float64"), (2, "float64"), (7, "float32")])
def test_rsf2csf_on_hard_families(n, dtype):
    a = hard_batch(n, dtype)
    real_form = scipy_linalg.schur(a)
    t, z = to_numpy(scipy_linalg.rsf2csf(*real_form))
    assert_schur_form(t)
    assert_similar(a, t, z)
    assert_trees_close(np.diagonal(t[0]) + np.complex128(0), schur_values(real_form[0])[0], 1e-6)


def test_rsf2csf_takes_any_disjoint_blocks_and_broadcasts():
    t = np.triu(normal(seeded(), (5, 4, 4), "complex128"))
    t[0, :2, :2] = [[1, -5], [1, 3]]
    t[1, :2, :2] = [[1, 1e-9], [1e-9, 3]]
    t[2, 1:3, 1:3] = [[2, 0], [1, 2]]
    t[3, [1, 3], [0, 2]] = 1j
    t[4, [1, 2], [0, 1]] = 1  # These overlap.
    triangular, z = to_numpy(scipy_linalg.rsf2csf(t, np.eye(4, dtype="complex128")))
    assert_schur_form(triangular[:4])
    assert_similar(t[:4], triangular[:4], z[:4])
    assert_same_values(np.diagonal(triangular[0])[:2], [2 + 2j, 2 - 2j], 1e-14)
    assert np.isnan(triangular[4]).all() and np.isnan(z[4]).all()


def test_rsf2csf_has_derivatives():
    t, z = scipy.linalg.schur(normal(seeded(), (4, 4), "float64"))
    assert np.diagonal(t, -1).any()
    dt = normal(seeded(1), (4, 4), "float64") * (t != 0)

    def rebuilt(t):
        triangular, unitary = scipy_linalg.rsf2csf(t, z)
        return (unitary @ triangular @ unitary.mT.conj()).real

    assert_trees_close(jax.jit(lambda t: jax.jvp(rebuilt, (t,), (dt,))[1])(t), z @ dt @ z.T, 1e-13)


def test_enable_runs_unmodified_jax_on_the_default_device():
    def program(a):
        root = jax.scipy.linalg.sqrtm(a[0])
        alone = jax.lax.linalg.schur(a, compute_schur_vectors=False)
        return root @ root, [jnp.trace(t, 0, 1, 2) for t in alone]

    a = normal(seeded(), (8, 3, 3), "float64")
    with jaxkernels.enabled(), like_stock():
        lowered = jax.jit(program).lower(a)
        actual = lowered.compile()(a)
    assert not re.search("@(lapack|cusolver|cuhybrid)_", lowered.as_text())
    assert_trees_close(actual, (a[0] + 0j, [a.trace(0, 1, 2)]), 1e-12)
