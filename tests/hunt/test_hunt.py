"""A seeded slice of the hunt, and the matrices that are known to have stalled an iteration."""

import jax
import numpy as np
import pytest
import scipy.linalg

import jaxkernels
import support
from hunt.families import FAMILIES
from hunt.search import ALWAYS_ALLOWED, ITERATIONS, SCHUR, search
from jaxkernels import linalg
from jaxkernels.scipy import linalg as scipy_linalg
from support import assert_small, both_ways, norm

pytestmark = pytest.mark.kernel


@pytest.mark.parametrize("iteration", ITERATIONS)
def test_the_hunt_finds_nothing(iteration):
    _, dtypes, orders = ITERATIONS[iteration]
    entries = 200 if support.EMULATING else 4000
    for dtype, n in zip(dtypes, 2 * orders[1:], strict=False):
        findings, _ = search(iteration, dtype, n, tuple(FAMILIES), entries // n**2 + 1, seed=0)
        assert not findings


def coupled_pairs(big, weak, sign):
    """Two blocks with the same conjugate pair, which a weak coupling splits."""
    return [[0, 1, 0, 0], [-big, 0, weak, 0], [0, sign * weak, 0, big], [0, 0, -1, 0]]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_nearly_double_conjugate_pairs_converge(dtype):
    weaknesses = np.geomspace(np.finfo(dtype).eps, 0.1, 40 if support.EMULATING else 400)
    members = [
        coupled_pairs(big, weak * big**0.5, sign)
        for big in (1, 1e4, 5e9)
        for weak in weaknesses
        for sign in (1, -1)
    ]
    a = np.array(members, dtype)
    assert SCHUR.errors(a, SCHUR.ours(a)).max() <= ALWAYS_ALLOWED
    assert not linalg.eig_ex(a)[1].any()


BADLY_SCALED = np.array([[0, 1, 0, 1], [-5e9, 0, -1, 0], [0, -1, 0, 5e9], [0, 0, -1, 0]])


def test_a_badly_scaled_double_pair():
    a = np.stack([BADLY_SCALED] * 3)
    with jaxkernels.enabled():
        under_enable = jax.jit(jax.lax.linalg.schur)(a[0])
    for t, z in [*both_ways(scipy_linalg.schur, a), [x[None] for x in under_enable]]:
        assert SCHUR.errors(a[: len(t)], (t, z)).max() <= ALWAYS_ALLOWED
        # Each value has a condition number of 1e5, beside a norm of 1e10.
        values = np.linalg.eigvals(t)
        np.testing.assert_allclose(np.abs(values.real), 0.70711, atol=0.1)
        np.testing.assert_allclose(np.abs(values.imag), 70710.678, atol=0.1)


def test_functions_of_a_badly_scaled_double_pair():
    a, b = BADLY_SCALED, np.eye(4)
    root = np.asarray(scipy_linalg.sqrtm(a))
    assert_small(root @ root - a, norm(root) ** 2, a.dtype, 4)
    x = np.asarray(scipy_linalg.solve_sylvester(a, b, b))
    assert_small(a @ x + x @ b - b, norm(a) * norm(x), a.dtype, 4)
    logarithm, expected = np.asarray(scipy_linalg.logm(a)), scipy.linalg.logm(a)
    assert norm(logarithm - expected) <= 1e-4 * norm(expected)


@pytest.mark.parametrize(("dtype", "weak"), [("float32", 1e-6), ("float64", 2.6e-11)])
def test_singular_values_that_the_last_two_rows_mislead_about(dtype, weak):
    """As a shift, their smaller singular value is midway between the small values and the large."""
    chain = weak * (np.eye(6) + np.eye(6, k=1) + np.eye(6, k=-1))
    chain[[1, 3], [2, 4]], chain[[2, 4], [1, 3]] = 1, -1
    ring = weak * (np.eye(6, k=1) - np.eye(6, k=-1) + np.eye(6, k=5))
    ring[[0, 3, 4], [1, 2, 5]] = 1, -1, 1
    ring[[1, 2, 3, 4], [2, 1, 4, 3]] *= -1
    scales = np.linspace(1, 2, 40 if support.EMULATING else 1000)[:, None, None]
    a = np.concatenate([scales * chain, scales * ring]).astype(dtype)
    expected = np.linalg.svd(support.wide(a), compute_uv=False)
    np.testing.assert_allclose(linalg.svdvals(a), expected, atol=60 * np.finfo(dtype).eps)
