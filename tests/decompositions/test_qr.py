import itertools

import jax
import numpy as np
import pytest
import scipy.linalg
from decomposition_support import (
    EMPTY,
    assert_qr,
    each,
    each_shape_and_dtype,
    each_shape_class,
    hard_batch,
    hard_matrices,
    spoil,
    two_dtypes,
)

import support
from jaxkernels import linalg
from jaxkernels.lax import linalg as lax_linalg
from support import adjoint, assert_small, batch_size, both_ways, norm, normal, seeded, wide
from support.contract import assert_members_independent

pytestmark = pytest.mark.kernel

SIDES = list(itertools.product((True, False), repeat=2))


@jax.jit
def every_form(a):
    """Reduced; R alone; from the reflectors; and complete, unless Q would be very large."""
    transposed, tau = linalg.qr(a, "raw")
    q = lax_linalg.householder_product(transposed.mT[..., : tau.shape[-1]], tau)
    complete = linalg.qr(a, "complete") if a.shape[-1] < a.shape[-2] <= 150 else None
    return linalg.qr(a), linalg.qr(a, "r"), (q, transposed.mT), complete


def lapack_reflectors(a):
    pairs = [scipy.linalg.qr(member, mode="raw")[0] for member in wide(a)]
    return tuple(np.stack(parts) for parts in zip(*pairs, strict=True))


def product_of(reflectors, tau):
    m = reflectors.shape[-2]
    q = np.eye(m) + np.zeros((len(tau), 1, 1))
    for i in range(tau.shape[-1]):
        v = (np.tril(wide(reflectors), -1) + np.eye(*reflectors.shape[-2:]))[..., i, None]
        q = q - tau[:, i, None, None] * (q @ v) @ adjoint(v)
    return q


@each_shape_and_dtype
def test_backward_error_on_hard_families(shape, dtype):
    a, (m, n), k = hard_batch(hard_matrices(shape, dtype), dtype), shape, min(shape)
    for (q, r), alone, (formed, packed), complete in both_ways(every_form, a):
        assert (q.shape[1:], r.shape[1:], alone.shape[1:]) == ((m, k), (k, n), (k, n))
        assert_qr(a, q, r)
        assert_qr(a, formed, np.triu(packed[:, :k]))
        assert not np.diagonal(r, axis1=1, axis2=2).imag.any() and not np.tril(alone, -1).any()
        size = np.maximum(norm(a), 1e-300)[:, None, None]
        unit, alone = wide(a) / size, wide(alone) / size
        assert_small(adjoint(alone) @ alone - adjoint(unit) @ unit, 1, dtype, max(shape))
        if complete is not None:
            assert (complete.Q.shape[1:], complete.R.shape[1:]) == ((m, m), (m, n))
            assert_qr(a, *complete)


@two_dtypes
@each_shape_class
def test_reflectors_and_signs_are_lapacks(shape, dtype):
    a = support.well_conditioned(seeded(shape), (9, *shape), dtype)
    a[0], a[1], a[2] = np.eye(*shape), np.triu(a[1] + 9 * np.eye(*shape)), 0
    packed, tau = lapack_reflectors(a)
    q, k = product_of(packed, tau), min(shape)
    for reduced, alone, (formed, ours), complete in both_ways(every_form, a):
        r = np.triu(packed[:, :k])
        pairs = [(reduced.Q, q[..., :k]), (reduced.R, r), (alone, r), (formed, q[..., :k])]
        for actual, expected in [*pairs, (ours, packed), *([(complete.Q, q)] if complete else [])]:
            assert_small(actual - expected, norm(expected), dtype, max(shape))
    assert_small((np.asarray(linalg.qr(a, "raw")[1]) - tau)[..., None], 1, dtype, max(shape))


@two_dtypes
@each("m, n, k", [(3, 3, 2), (4, 2, 0), (9, 7, 3), (53, 5, 5), (40, 40, 17), (140, 135, 100)])
def test_product_of_fewer_reflectors_than_columns(m, n, k, dtype):
    packed, tau = lapack_reflectors(normal(seeded(m), (5 if m > 100 else 11, m, n), dtype))
    read = np.tri(m, n, -1, bool) & (np.arange(n) < k)
    packed, tau = np.where(read, packed, np.nan).astype(dtype), tau[:, :k].astype(dtype)
    expected = product_of(packed, tau)[..., :n]
    for q in both_ways(lax_linalg.householder_product, packed, tau):
        assert_small(q - expected, 1, dtype, m)


@jax.jit
def apply_every_way(packed, tau, b):
    return [
        lax_linalg.ormqr(packed, tau, b if left else b.mT, left=left, transpose=transpose)
        for left, transpose in SIDES
    ]


def assert_applied(results, q, b):
    for x, (left, transpose) in zip(results, SIDES, strict=True):
        op = adjoint(q) if transpose else q
        expected = op @ wide(b) if left else wide(b).mT @ op
        assert_small(x - expected, norm(b), b.dtype, q.shape[-1])


@two_dtypes
@each(
    "m, n, k, columns",
    [(3, 3, 3, 1), (4, 6, 4, 5), (9, 7, 3, 2), (53, 5, 5, 1), (40, 40, 40, 70), (140, 131, 131, 3)],
)
def test_ormqr(m, n, k, columns, dtype):
    rng, count = seeded(m), 5 if m > 100 else batch_size(m)
    packed, tau = lapack_reflectors(normal(rng, (count, m, n), dtype))
    packed = np.where(np.tri(m, n, -1, bool), packed, np.nan).astype(dtype)
    tau, b = tau[:, :k].astype(dtype), normal(rng, (count, m, columns), dtype)
    q = product_of(packed, tau)
    for results in both_ways(apply_every_way, packed, tau, b):
        assert_applied(results, q, b)
    assert_applied(support.to_numpy(apply_every_way(packed[0], tau[0], b)), q[0], b)


@pytest.mark.parametrize("m", [3, 20, 140])
def test_ormqr_keeps_a_bad_column_to_itself(m):
    rng = seeded(m)
    packed, tau = lapack_reflectors(normal(rng, (9, m, 3), "float64"))
    b = normal(rng, (9, m, 4), "float64")
    b[2, 1, 2] = np.nan
    bad = np.isnan(lax_linalg.ormqr(packed, tau, b)).any(1)
    assert np.argwhere(bad).tolist() == [[2, 2]]


@two_dtypes
@each_shape_class
def test_non_finite_members_stay_non_finite_and_spoil_no_other(shape, dtype):
    a = normal(seeded(shape), (9, *shape), dtype)
    good = spoil(a) == 0
    for (q, r), *_ in both_ways(every_form, a):
        assert np.array_equal(np.isfinite(r).all((1, 2)), good)
        assert_qr(a[good], q[good], r[good])


@each("shape", [(3, 3), (7, 7), (40, 40), (53, 5)])
def test_members_are_independent(shape):
    assert_members_independent(every_form, normal(seeded(shape), (21, *shape), "float32"))


@each("shape", EMPTY)
def test_empty(shape):
    a, (batch, m, n), k = np.zeros(shape, "float32"), shape, min(shape[1:])
    (q, r), alone, (formed, _), complete = support.to_numpy(every_form(a))
    assert q.shape == formed.shape == (batch, m, k) and r.shape == alone.shape == (batch, k, n)
    assert complete is None or (np.eye(m) == complete.Q).all()
    b = normal(seeded(shape), (batch, m, 2), "float32")
    assert np.array_equal(lax_linalg.ormqr(a, np.zeros((batch, k), "float32"), b), b)


def test_known_answers():
    for n in (1, 3, 20):
        assert all(np.array_equal(x, np.eye(n)) for x in linalg.qr(np.eye(n)))
    np.testing.assert_allclose(np.ravel(linalg.qr(np.array([[1j]]))), [-1j, -1], atol=1e-15)
